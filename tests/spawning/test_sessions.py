"""Which session plays a started agent."""

import os

import pytest

from mesh.daemon.sessions.model import Start
from mesh.daemon.sessions.processes import Process
from mesh.daemon.sessions.registry import Arrival
from tests.support.daemon import SteppedDaemon

WINDOW = Process.with_pid(os.getpid())
OTHER = Process.with_pid(os.getppid())


@pytest.fixture
def stepped():
    stepped = SteppedDaemon()
    agent = stepped.run(stepped.daemon.names.create, "w1", "env", "pi")
    stepped.run(stepped.daemon.registry.set_start, agent, Start("call_1", "w1", "pi", "ag_1", "/", process=WINDOW))
    yield stepped
    stepped.close()


def register(stepped, id, process, ancestry, name="w1"):
    arrival = Arrival("pi", id, process, asked_name=name, ancestry=ancestry)
    return stepped.run(stepped.daemon.registry.register, arrival)[0]


def test_only_the_first_session_in_its_window_plays_it(stepped):
    assert register(stepped, "outside", OTHER, (OTHER,)).agent.name != "w1"
    assert register(stepped, "inside", WINDOW, (WINDOW, OTHER)).agent.name == "w1"
    assert register(stepped, "nested", WINDOW, (WINDOW, OTHER)).agent.name != "w1"


def test_in_a_shared_server_it_goes_by_the_windows_name(stepped):
    assert register(stepped, "another window", OTHER, (), name="").agent.name != "w1"
    assert register(stepped, "its window", OTHER, ()).agent.name == "w1"
    assert register(stepped, "its window", OTHER, (), name="").agent.name == "w1"


def test_its_window_follows_a_take_over_and_a_release_and_outlives_the_daemon(stepped):
    registry = stepped.daemon.registry
    stepped.run(registry.end, register(stepped, "earlier", OTHER, (OTHER,), name="role"))
    session = register(stepped, "inside", WINDOW, (WINDOW,))
    role = stepped.run(registry.claim, session.agent, "role", True)
    assert registry.starts.running() == [role]
    stepped.run(registry.end, session)
    stepped.run(registry.release, role.id)
    stepped.start_from(stepped.copy_disk())
    [agent] = stepped.daemon.registry.starts.running()
    assert (agent.start.id, agent.status, agent.attention) == ("call_1", "busy", "blocked")


def test_a_person_who_takes_the_name_afterwards_has_no_started_agent(stepped):
    agent = stepped.daemon.names.holder("w1")
    agent.start.is_open = False
    stepped.run(stepped.daemon.registry.set_start, agent, agent.start)
    assert register(stepped, "by hand", OTHER, (OTHER,)).agent is agent
    assert agent.start is None
