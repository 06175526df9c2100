"""The states of an unsent message, with the test as the hub."""

import pytest

from mesh.protocol import limits
from mesh.protocol.sockets import wire


@pytest.fixture
def send(host):
    ann = host.run(host.daemon.registry.pull_as, "ann", "")

    def send(message="hello"):
        call = host.send(ann, "bob@beta", message, message_id="once")
        host.commit()
        return call

    return send


def sends(host):
    return [frame for frame in host.take() if isinstance(frame, wire.Send)]


def test_a_retry_waits_with_the_first_try_and_both_get_the_hubs_answer(host, send):
    first, retry = send(), send()
    [frame] = sends(host)
    assert not first.done() and not retry.done()
    host.hear(wire.SendAck(frame.id))
    later = send()
    assert [each.id for each in sends(host)] == [frame.id]
    host.hear(wire.SendAck(frame.id))
    assert first.result() == retry.result() == later.result()
    assert (first.result()["id"], first.result()["status"]) == (frame.id, "committed")


def test_a_retry_to_a_forward_is_no_conflict_with_the_address_that_the_hub_gave(host, send):
    first = send()
    [frame] = sends(host)
    host.hear(wire.SendAck(frame.id, "robert@beta"))
    host.commit()
    retry = send()
    assert [(each.id, each.to) for each in sends(host)] == [(frame.id, "bob@beta")]
    host.hear(wire.SendAck(frame.id, "robert@beta"))
    host.commit()
    assert first.result() == retry.result()


@pytest.mark.parametrize("outage", [lambda host: host.wait(limits.SEND_TIMEOUT_SECONDS), lambda host: host.cut()])
def test_a_hub_that_is_slow_or_gone_leaves_the_message_spooled(host, send, outage):
    call = send()
    outage(host)
    assert call.result()["status"] == send().result()["status"] == "spooled"
    assert [frame.spooled for frame in sends(host)] == [True]


def test_a_rejection_in_time_is_an_error_once_the_message_is_off_the_disk(host, send):
    call = send()
    host.hear(wire.SendNak(sends(host)[0].id, "unknown_address"))
    host.wait(limits.SEND_TIMEOUT_SECONDS)
    assert not call.done()
    host.commit()
    assert call.exception().code == "unknown_address"
    host.start()
    assert host.daemon.status()["spool"] == 0


def test_a_late_rejection_goes_up_again_to_become_a_dead_letter(host, send):
    send()
    [frame] = sends(host)
    host.wait(limits.SEND_TIMEOUT_SECONDS)
    host.hear(wire.SendNak(frame.id, "unknown_address"))
    assert [(again.id, again.refused, again.spooled) for again in sends(host)] == [(frame.id, "unknown_address", True)]
    host.hear(wire.SendNak(frame.id, "unknown_address", dead=True))
    assert host.daemon.status()["spool"] == 0


def test_a_message_that_the_hub_will_not_even_record_stays_and_is_reported(host, send):
    call = send()
    host.wait(limits.SEND_TIMEOUT_SECONDS)
    for _ in range(2):
        host.hear(wire.SendNak(sends(host)[0].id, "forbidden"))
    assert sends(host) == []
    assert host.daemon.status()["spool"] == 1
    assert call.result()["id"] in host.daemon.status()["problems"][0]


def test_an_id_that_is_taken_is_changed_while_nobody_has_seen_it(host, send):
    call = send()
    [first] = sends(host)
    host.hear(wire.SendNak(first.id, "id_conflict"))
    [second] = sends(host)
    host.hear(wire.SendAck(second.id))
    assert call.result()["id"] == second.id != first.id
    assert not second.refused


def test_but_becomes_a_dead_letter_once_its_caller_has(host, send):
    call = send()
    host.wait(limits.SEND_TIMEOUT_SECONDS)
    host.hear(wire.SendNak(sends(host)[0].id, "id_conflict"))
    assert [(frame.refused, frame.refused_id) for frame in sends(host)] == [("id_conflict", call.result()["id"])]
