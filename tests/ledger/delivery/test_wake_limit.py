from datetime import timedelta

import pytest
from django.db.models import F

from mesh.ledger import retention
from mesh.ledger.delivery import wake_limit
from mesh.ledger.integrations import inbound, manage
from mesh.ledger.membership import names
from mesh.ledger.messaging import sending
from mesh.ledger.operator import deliveries
from mesh.models import Wake
from mesh.protocol.adapters.connectors import Event
from tests.ledger.delivery.test_quiet import wakes


@pytest.fixture(autouse=True)
def two_an_hour(settings):
    settings.TRANSIT = settings.TRANSIT | {"wake_limit": 2}


def let_pass(**time):
    Wake.objects.update(at=F("at") - timedelta(**time))


def test_past_the_limit_messages_are_quiet_until_the_hour_has_room(ann, bob, cat):
    ann.tell(bob, wake=False), ann.tell(bob)
    let_pass(minutes=40)
    sending.send_all([cat.outgoing(bob.address), ann.outgoing(bob.address), ann.outgoing(cat.address)])
    assert (wakes(bob), wakes(cat)) == ([False, True, True, False], [True])
    assert list(wake_limit.agents_past_it()) == [bob.agent]
    assert wake_limit.has_room_at(bob.agent) == Wake.objects.earliest("at").at + timedelta(hours=1)

    let_pass(minutes=21)
    assert (list(wake_limit.agents_past_it()), wake_limit.has_room_at(bob.agent)) == ([], None)
    ann.tell(bob), ann.tell(bob)
    assert wakes(bob)[4:] == [True, False]
    retention.expire()
    assert Wake.objects.count() == 3


def test_posts_count_and_a_request_past_the_limit_is_a_quiet_request(ann, bob):
    room = ann.create_room(name="ops", members=[bob.address])["room"]
    ann.tell(room), ann.tell(room)
    request = ann.tell(bob, expect_reply_seconds=60)
    assert wakes(bob) == [False, True, True, False]
    assert "reply_by" in bob.read_message(id=request)
    assert "by the wake limit" in deliveries.show(request)[0]["explanation"]


def test_the_operator_the_agent_itself_channels_and_notices_are_neither_held_back_nor_counted(ann, bob, operator):
    manage.add("ingest", "site", bob.address, {})

    def wake_in_every_other_way(event_key):
        operator.tell(bob), bob.tell(bob)
        inbound.ingest(manage.find_integration("site"), [Event(event_key, "c1", "hello")])
        ann.refuse(bob.tell(ann, wake=False), "broken", retryable=False)

    wake_in_every_other_way("e1")
    ann.tell(bob), ann.tell(bob)
    wake_in_every_other_way("e2")
    assert wakes(bob) == [True] * 10


def test_the_operator_can_always_be_woken(ann, operator):
    for _ in range(3):
        ann.tell(operator)
    assert wakes(operator) == [True] * 3


def test_a_session_keeps_its_count_when_it_takes_over_another_agent(ann, bob, cat):
    bob.acknowledge(ann.tell(bob)), bob.acknowledge(ann.tell(bob))
    names.merge(bob.agent, cat.agent)
    ann.tell(cat)
    assert wakes(cat) == [False]
