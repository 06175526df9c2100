from tests.harnesses.drivers.plugins import OldPi, Omp, Pi
from tests.harnesses.scenarios.plugins import PluginScenarios


class TestPi(PluginScenarios):
    driver = Pi


class TestOldPi(PluginScenarios):
    driver = OldPi


class TestOmp(PluginScenarios):
    driver = Omp
