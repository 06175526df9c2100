"""What the JavaScript plugins do beyond the scenarios of every harness."""

import contextlib
import re
import threading
import time

from tests.harnesses.drivers.starting import run_once
from tests.harnesses.model import Say
from tests.harnesses.scenarios.common import Scenarios, catch_up, running_command
from tests.harnesses.terminal import until
from tests.support.basics import unique

HANDOVER_SECONDS = 3  # nothing outside the harness shows that a plugin has been handed a message


def interrupt(desk, window):
    for key in desk.driver.interrupt:
        window.press(key)
        time.sleep(0.5)  # Two Escapes that are read together are one key.


def interrupt_until_idle(desk, window):
    """A busy harness may read two Escapes too far apart to be a pair, and they are then pressed again."""
    for _ in range(5):
        interrupt(desk, window)
        with contextlib.suppress(AssertionError):
            return until(lambda: desk.live()[window.address] == "idle", "the turn to end", 15)
    raise AssertionError("The turn cannot be interrupted.")


def leaves_its_mail_to_the_next_session(self, desk):
    """A test for a harness whose run of one prompt takes no mail."""
    desk.transit("name", "pin", name := unique("role"))
    desk.model.when("one-prompt", desk.driver.shell("touch started; until [ -e release ]; do sleep 0.2; done"))
    run = run_once(desk, desk.driver.headless_command("one-prompt"))
    until((desk.project / "started").exists, "the command to start")
    run.address = f"{name}@{desk.node.name}"
    desk.becomes(run, "busy")
    id = desk.send(run, "Before you go.")
    (desk.project / "release").touch()
    run.shows("ended with 0")
    desk.becomes(run, "offline")
    assert not desk.model.latest(id)
    assert catch_up(desk, desk.start()) == [id]


class PluginScenarios(Scenarios):
    def test_the_model_is_given_the_skill_and_the_instructions(self, desk):
        request = desk.hears(desk.send(desk.start(), "Hello."))
        assert request.text.count("Transit carries messages between AI agents and from chat services") == 1
        assert re.search(r"skills/transit/SKILL.md|^- transit: ", request.text, re.MULTILINE)

    def test_a_correction_arrives_bare_before_the_turn_goes_on(self, desk):
        window = desk.start()
        with running_command(desk, window):
            id = desk.send(window, "correction: 8080")
            time.sleep(HANDOVER_SECONDS)
        first = next(request for request in desk.model.requests if "finished-42" in request.text)
        role, text = first.said[-1]
        assert role == "user"
        assert re.fullmatch(rf'<transit from="[^"]+" id="{id}".*</transit>', desk.driver.bare(text), re.DOTALL)

    def test_a_run_of_one_prompt_acknowledges_its_mail_before_it_ends(self, desk):
        desk.model.when("one-prompt", desk.driver.shell("touch started; until [ -e release ]; do sleep 0.2; done"))
        window = run_once(desk, desk.driver.headless_command("one-prompt"))
        until((desk.project / "started").exists, "the command to start")
        (window.address,) = until(desk.live, "the session to register")
        id = desk.send(window, "Before you go.")
        time.sleep(HANDOVER_SECONDS)
        (desk.project / "release").touch()
        window.shows("ended with 0")
        desk.hears(id)
        desk.acknowledged(id)

    def test_interrupting_a_turn_loses_no_message_and_leaves_the_prompt_empty(self, desk):
        window = desk.start()
        desk.prompt(window, desk.driver.shell("touch started; sleep 600"))
        until((desk.project / "started").exists, "the command to start")
        id = desk.send(window, "during the command")
        time.sleep(HANDOVER_SECONDS)
        interrupt(desk, window)
        desk.hears(id)
        desk.becomes(window, "idle")
        window.submit("my next prompt")
        role, text = desk.hears("my next prompt").said[-1]
        assert (role, desk.driver.bare(text)) == ("user", "my next prompt")
        assert catch_up(desk, window) == [id]

    def test_a_message_that_the_model_has_read_is_not_pushed_as_well(self, desk):
        window = desk.start()
        script = desk.prompt(window, desk.driver.tool("wait_for_message", timeout_seconds=100))
        id = desk.send(window, "the awaited one")
        assert id in until(lambda: script.results, "the wait to end")[0]
        assert catch_up(desk, window) == [id]

    def test_a_pinned_name_is_taken_with_the_mail_that_waits_for_it(self, desk):
        desk.transit("name", "pin", name := unique("reviewer"))
        yesterday = desk.start()
        assert yesterday.address == f"{name}@{desk.node.name}"
        yesterday.kill()
        desk.becomes(yesterday, "offline")
        id = desk.send(yesterday, "for tomorrow")
        today = desk.start()
        assert today.address == yesterday.address
        assert catch_up(desk, today) == [id]

    def test_a_fork_alongside_gets_its_own_address(self, desk):
        window = desk.start()
        desk.acknowledged(id := desk.send(window, "before the fork"))
        desk.hears(id)
        desk.becomes(window, "idle")
        fork = desk.start(desk.driver.fork_command())
        assert fork.address != window.address
        assert fork.address in desk.call(fork, "whoami")
        assert window.address in desk.call(window, "whoami")

    def test_a_refusal_reaches_the_model_with_its_advice(self, desk):
        result = desk.call(desk.start(), "send_message", to="nobody@nowhere", message="Hello?")
        assert "nobody@nowhere" in result
        assert "committed" not in result

    def test_accepting_a_contact_waits_for_the_human(self, desk, mesh):
        window = desk.start()
        guest = mesh.guest()
        request = guest.request_contact(address=window.address)["request_id"]
        desk.hears(guest.address)
        desk.becomes(window, "idle")
        script = desk.prompt(window, desk.driver.tool("accept_contact_request", request_id=request))
        window.shows(desk.driver.approval)
        assert guest.list_contacts()["contacts"] == []
        window.press("Enter")
        assert "accepted" in until(lambda: script.results, "the result")[0]
        assert guest.list_contacts()["contacts"] == [window.address]

    def test_a_quiet_message_has_no_higher_role_than_any_other_also_after_a_resume(self, desk):
        window = desk.start()
        desk.prompt(window, Say())
        desk.becomes(window, "idle")
        desk.acknowledged(id := desk.send(window, "for later", wake=False))
        window.kill()
        desk.becomes(window, "offline")
        resumed = desk.start(desk.driver.resume_command())
        assert catch_up(desk, resumed) == [id]
        assert [role for role, text in desk.hears(id).said if id in text] == ["user"]

    def test_an_interrupted_turn_has_not_failed(self, desk):
        window = desk.start()
        for step in (Say(after=threading.Event()), desk.driver.shell("sleep 600")):
            desk.prompt(window, step)
            desk.becomes(window, "busy")
            window.shows(desk.driver.working)
            interrupt_until_idle(desk, window)
            desk.needs(window, None)
