from tests.harnesses.drivers.copilot import Copilot
from tests.harnesses.scenarios.common import Scenarios


class TestCopilot(Scenarios):
    driver = Copilot
