from mesh.protocol.tools import INSTRUCTIONS
from tests.harnesses.drivers.copilot import Copilot
from tests.harnesses.model import Call, Say
from tests.harnesses.scenarios import plugins
from tests.harnesses.scenarios.common import Scenarios
from tests.harnesses.scenarios.verbatim import VerbatimScenarios
from tests.harnesses.terminal import until
from tests.support.basics import unique


class TestCopilot(Scenarios, VerbatimScenarios):
    driver = Copilot

    def test_the_model_is_given_the_skill_and_the_instructions_and_the_user_sees_the_mail(self, desk):
        window = desk.start()
        request = desk.hears(desk.send(window, "Hello from outside."))
        assert request.text.count(INSTRUCTIONS) == 1
        assert "<name>transit</name>" in request.text + str(request.body["tools"])
        window.shows("Hello from outside.")

    def test_new_leaves_the_former_session_its_address_and_each_speaks_for_itself(self, desk):
        window = desk.start()
        desk.prompt(window, Say("The first session."))
        window.shows("The first session.")
        desk.becomes(window, "idle")
        window.submit("/new")
        (newer,) = until(lambda: desk.live().keys() - {window.address}, "the new session to register")
        assert newer in desk.call(window, "whoami")
        former = desk.model.when("Who is there?", desk.driver.tool("whoami"))
        desk.send(window, "Who is there?")
        assert window.address in until(lambda: former.results, "the former session's whoami")[0]

    def test_a_question_is_blocked_until_it_is_answered(self, desk):
        window = desk.start()
        question = {"message": "Which port?", "requestedSchema": {"properties": {"port": {"type": "string"}}}}
        desk.prompt(window, Call("ask_user", question))
        assert desk.needs(window, "blocked") == "question"
        window.shows("Copilot needs information")
        window.answer("Copilot needs information", "Escape")
        desk.needs(window, None)

    def test_without_experimental_a_named_session_still_has_the_tools(self, make_desk):
        desk = make_desk(Copilot, install=False)
        assert "copilot" in desk.transit("install")["harnesses"]
        window = desk.launch(TRANSIT_AGENT_NAME=(name := unique("puller")))
        assert f"{name}@{desk.node.name}" in desk.call(window, "whoami")

    # These hold for a plugin that delivers only between turns, too.
    _shared = plugins.PluginScenarios
    test_a_run_of_one_prompt_leaves_its_mail = plugins.leaves_its_mail_to_the_next_session
    test_interrupting_loses_nothing = _shared.test_interrupting_a_turn_loses_no_message_and_leaves_the_prompt_empty
    test_an_interrupted_turn_has_not_failed = _shared.test_an_interrupted_turn_has_not_failed
    test_what_was_read_is_not_pushed_as_well = _shared.test_a_message_that_the_model_has_read_is_not_pushed_as_well
