"""Calls from the hub to a daemon, with the test as the daemon."""

from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.utils import timezone

from mesh.ledger import retention
from mesh.ledger.membership import presence
from mesh.ledger.spawning import host_calls
from mesh.ledger.spawning.agents import record_answer
from mesh.models import HostCall
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import wire

START = {"name": "w1", "harness": "pi", "host": "beta"}


@pytest.fixture
def host(beta):
    presence.link_up(beta.pk, beta.link, "test", wire.FEATURES)
    return beta


def error_of(call):
    with pytest.raises(TransitError) as raised:
        host_calls.collect(call)
    return raised.value.code


def age_calls(seconds):
    HostCall.objects.update(created_at=timezone.now() - timedelta(seconds=seconds))


def test_a_call_is_taken_once_and_its_answer_counts_once(ann, alpha, host):
    call = ann.spawn_agent(folder="lib", message="Fix it.", **START)["call"]
    assert presence.briefing(host.pk)[1].has_calls and host_calls.take(alpha.link) == []
    [taken] = host_calls.take(host.link)
    assert (taken["caller"], taken["folder"]) == (ann.address, "/project/lib")
    assert host_calls.take(host.link) == [] and not presence.briefing(host.pk)[1].has_calls

    worker = host.player("w1")
    record_answer(alpha.pk, call, {"folder": "/elsewhere"}, None)
    assert host_calls.collect(call) is None
    for _ in range(2):
        record_answer(host.pk, call, {"folder": "/project/lib"}, None)
    assert host_calls.collect(call) == {"folder": "/project/lib"}
    assert worker.bodies() == ["Fix it."] and not HostCall.objects.exists()

    call = ann.stop_agent(address="w1")["call"]
    host_calls.take(host.link)
    record_answer(host.pk, call, {"address": worker.address}, None)
    assert [entry.change_message for entry in LogEntry.objects.order_by("pk")] == [
        "Started w1@beta, with pi in /project/lib. By ann@alpha.",
        "Stopped w1@beta. By ann@alpha.",
    ]


def test_a_host_that_is_old_or_offline_is_asked_nothing(ann, beta):
    with pytest.raises(TransitError, match="too old") as raised:
        ann.spawn_agent(**START)
    presence.link_down(beta.link)
    assert raised.value.code == ann.refusal("spawn_agent", **START) == "no_route"
    assert not HostCall.objects.exists()


def test_a_call_that_is_not_taken_in_time_or_on_its_link_never_is(ann, host):
    call = ann.spawn_agent(**START)["call"]
    age_calls(limits.HOST_CALL_TAKE_SECONDS)
    assert host_calls.take(host.link) == [] and error_of(call) == "no_route"

    call = ann.spawn_agent(**START)["call"]
    presence.link_up(host.pk, "link_next", "test", wire.FEATURES)
    assert host_calls.take(host.link) == host_calls.take("link_next") == [] and error_of(call) == "no_route"


def test_the_message_of_a_call_that_is_never_answered_is_erased_with_the_rest(ann, host):
    call = ann.spawn_agent(message="Fix it.", **START)["call"]
    host_calls.take(host.link)
    age_calls(limits.HOST_CALL_SECONDS)
    assert error_of(call) == "hub_unavailable"
    age_calls(31 * limits.DAY)
    retention.sweep()
    assert not HostCall.objects.exists()


def test_a_message_that_is_refused_is_told_of(ann, host):
    host.player("w1").block_contact(address=ann.address)
    call = ann.spawn_agent(message="Fix it.", **START)["call"]
    host_calls.take(host.link)
    record_answer(host.pk, call, {}, None)
    assert "message was refused" in host_calls.collect(call)["note"]
