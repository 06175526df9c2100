"""What a host's own settings allow, whatever the hub has let through."""

import pytest

from adapters.harnesses import HARNESSES
from mesh.client.config import SETTINGS
from mesh.daemon.spawning import commands
from mesh.daemon.spawning.policy import Policy
from mesh.protocol.addresses import OPERATOR
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets.host_calls import StartCall

CALLERS = [OPERATOR, "lead@shop", "lead@other", "lead@guest"]


def policy(**settings):
    return Policy({key: setting.default for key, setting in SETTINGS.items()} | settings, "shop")


def code_of(check, *arguments):
    try:
        check(*arguments)
    except TransitError as error:
        return error.code
    return None


@pytest.mark.parametrize(
    ("spawn_by", "allowed"),
    [
        (None, [OPERATOR]),
        ("lead", [OPERATOR, "lead@shop"]),
        ("lead@other,lead@guest", [OPERATOR, "lead@other"]),
        ("*", [OPERATOR, "lead@shop", "lead@other"]),
    ],
)
def test_the_operator_and_those_listed_may_start_agents_but_never_a_guest(spawn_by, allowed):
    check = policy(spawn_folders="/code", spawn_by=spawn_by).check_starter
    assert [caller for caller in CALLERS if not code_of(check, caller)] == allowed


def test_without_folders_not_even_the_operator_may():
    assert {code_of(policy(spawn_by="*").check_starter, caller) for caller in CALLERS} == {"forbidden"}


def test_the_limit_is_eight_unless_it_is_set():
    assert [code_of(policy().check_room, running) for running in (7, 8)] == [None, "rate_limited"]


@pytest.mark.parametrize("harness", [name for name, spec in HARNESSES.items() if spec.start])
def test_a_harness_gets_no_flag_that_was_not_asked_for(harness, monkeypatch):
    monkeypatch.setattr(commands, "find_program", lambda spec: "/bin/harness")
    call = StartCall(id="call_1", caller=OPERATOR, caller_ids=[], name="w1", harness=harness, folder="/code")
    assert commands.command_for(HARNESSES[harness], call, None) == ["/bin/harness"]
