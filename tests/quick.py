"""`--quick` leaves out the tests that start a process, and fails one that does so without saying it."""

import sys

import pytest

_FOLDERS_WITH_PROCESSES = {"compatibility", "e2e", "faults"}
_MESH_FIXTURES = {"shared_mesh", "own_mesh"}
_STARTING_EVENTS = {"subprocess.Popen", "os.fork", "os.posix_spawn", "os.system"}
_started = []


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the tests that start no process")


def pytest_configure(config):
    if config.getoption("quick"):
        sys.addaudithook(_note_process)


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path.name in _FOLDERS_WITH_PROCESSES:
        return True
    return None


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        slow = {item for item in items if item.get_closest_marker("processes") or _MESH_FIXTURES & {*item.fixturenames}}
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    _started.clear()
    result = yield
    if _started:
        pytest.fail(f"This test started a process ({_started[0]}); mark it with `pytest.mark.processes`.")
    return result


def _note_process(event, arguments):
    if event in _STARTING_EVENTS:
        _started.append(event)
