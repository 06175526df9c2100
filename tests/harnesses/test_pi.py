from tests.harnesses.plugin_drivers import OldPi, Omp, Pi
from tests.harnesses.plugin_scenarios import PluginScenarios


class TestPi(PluginScenarios):
    driver = Pi


class TestOldPi(PluginScenarios):
    driver = OldPi


class TestOmp(PluginScenarios):
    driver = Omp
