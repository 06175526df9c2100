import time

from tests.harnesses.drivers.plugins import OldPi, Omp, Pi
from tests.harnesses.model import Call
from tests.harnesses.scenarios.plugins import PluginScenarios


class TestPi(PluginScenarios):
    driver = Pi


class TestOldPi(PluginScenarios):
    driver = OldPi


class TestOmp(PluginScenarios):
    driver = Omp

    def test_its_own_permission_prompt_and_its_question_are_blocked(self, desk):
        desk.driver.configure(tools={"approval": {"bash": "prompt"}})
        window = desk.start()
        question = {"id": "port", "question": "Which port?", "options": [{"label": "80"}, {"label": "8080"}]}
        calls = {"permission: bash": desk.driver.shell("true"), "question": Call("ask", {"questions": [question]})}
        for detail, call in calls.items():
            desk.prompt(window, call)
            assert desk.needs(window, "blocked") == detail
            time.sleep(1)  # It is reported just before it is drawn.
            window.press("Escape")
            desk.needs(window, None)
            desk.becomes(window, "idle")
