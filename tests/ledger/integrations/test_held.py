import pytest
from msgspec import structs

from mesh.ledger import retention
from mesh.ledger.agents.lookup import operator
from mesh.ledger.integrations import inbound, manage
from mesh.ledger.messaging.attachments import access
from mesh.models import HeldEvent, Message
from mesh.protocol.adapters.connectors import Event
from mesh.protocol.adapters.content import File, forward
from mesh.protocol.errors import TransitError
from mesh.protocol.limits import DAY

LOG = File("a.log", "F1")
FORWARD = forward("Sam", "error E4471")


@pytest.fixture
def team(bob):
    settings = {"bot_token": "xoxb-1", "signing_secret": "s", "allowed_users": "*", "api_url": "http://127.0.0.1:9"}
    manage.add("slack", "team", bob.address, settings)
    integration = manage.find_integration("team")
    inbound.hold_leases("one", [integration.pk], 12)
    return integration


def hear(team, key, *parts, conversation="c1", **fields):
    return inbound.ingest(team, [Event(key, conversation, key, parts=parts, **fields)])[0]


def start(team, key, holder="one"):
    return inbound.start_fetching(team, holder, HeldEvent.objects.get(key=key).pk)


def fetch(team, key, size=2):
    for place, file in start(team, key).items():
        fetched = structs.replace(file, attachment_id=access.declare_fetched(team, file, size, "0" * 64))
        inbound.record_file(team, "one", HeldEvent.objects.get(key=key).pk, place, fetched)


def bodies():
    return list(Message.objects.order_by("pk").values_list("body", flat=True))


def test_a_conversation_keeps_its_order_and_holds_up_no_other(team):
    first = hear(team, "first", LOG)
    hear(team, "second", LOG)
    hear(team, "third")
    hear(team, "elsewhere", conversation="c2")
    assert hear(team, "first", LOG) == ("duplicate", first.delivery_id)
    fetch(team, "second")
    assert bodies() == ["elsewhere"]
    fetch(team, "first")
    assert [body.split()[0] for body in bodies()] == ["elsewhere", "first", "second", "third"]
    assert Message.objects.get(event_key="first").uid == first.delivery_id and not HeldEvent.objects.exists()


def test_only_whoever_has_the_delivery_may_download_its_file(team, ann, bob):
    hear(team, "look", forward("Sam", "", [File("../..", "F1", content_type="not a type")]))
    fetch(team, "look")
    uid = Message.objects.get().attachment_ids
    assert access.download_attachment(bob, uid)["filename"] == "unnamed"
    with pytest.raises(TransitError, match="no attachment"):
        access.download_attachment(ann, uid)


def test_files_past_a_limit_are_named_and_never_tried(team, settings):
    settings.TRANSIT = settings.TRANSIT | {"attachment_bytes": 10, "attachments_per_message": 1}
    hear(team, "look", File("big", "F1", 11), File("fits", "F2", 10), File("extra", "F3"), File("nowhere"))
    assert [file.name for file in start(team, "look").values()] == ["fits"]
    fetch(team, "look")
    [body] = bodies()
    assert "big (It is larger than the limit of 10 bytes)" in body and "extra (A message takes at most 1" in body


def test_an_integration_has_a_quota_of_its_own(team, settings):
    settings.TRANSIT = settings.TRANSIT | {"attachment_quota_bytes": 10}
    access.declare_fetched(team, LOG, 10, "0" * 64)
    with pytest.raises(TransitError, match="quota for attachments of team"):
        access.declare_fetched(team, LOG, 1, "0" * 64)
    assert access.upload_attachment(operator(), "own.txt", 10, "0" * 64)["attachment_id"]


def test_only_the_process_with_the_lease_fetches_and_its_heir_fetches_only_the_rest(team, wait):
    hear(team, "look", LOG, File("b.log", "F2"))
    with pytest.raises(inbound.Outdated):
        start(team, "look", "two")
    pk = HeldEvent.objects.get().pk
    inbound.record_file(team, "one", pk, 0, structs.replace(LOG, problem="Gone."))
    wait(13)
    inbound.hold_leases("two", [team.pk], 12)
    assert list(start(team, "look", "two")) == [1]
    with pytest.raises(inbound.Outdated):
        inbound.record_file(team, "one", pk, 1, LOG)


def test_a_file_that_is_interrupted_again_and_again_is_given_up(team):
    hear(team, "look", LOG)
    assert [len(start(team, "look")) for _ in range(6)] == [1, 1, 1, 1, 1, 0]
    assert "interrupted 5 times" in bodies()[0]


def test_removing_an_integration_loses_no_held_event(team):
    hear(team, "look", LOG)
    manage.remove("team")
    assert bodies() == ["look\n\n[File not downloaded: a.log (The integration was removed)]"]


def test_a_paused_integration_holds_an_event_for_a_day(team, wait):
    hear(team, "look", LOG)
    manage.pause("team")
    retention.expire()
    assert bodies() == []
    wait(DAY + 1)
    retention.expire()
    assert "paused" in bodies()[0]


@pytest.mark.parametrize(("abridged", "whole"), [([], [FORWARD]), ([FORWARD], [])])
def test_an_event_that_may_be_abridged_waits_for_its_twin_and_the_fuller_is_kept(team, abridged, whole):
    hear(team, "look", *abridged, has_twin=True, may_be_abridged=True)
    assert bodies() == []
    assert hear(team, "look", *whole, has_twin=True).status == "duplicate"
    assert bodies() == ["look\n\n[Forwarded from Sam]\n> error E4471"]


def test_what_only_a_late_twin_has_follows_once(team):
    first = hear(team, "look", LOG, has_twin=True, may_be_abridged=True)
    fetch(team, "look")
    hear(team, "look", LOG, has_twin=True)
    assert len(bodies()) == 1
    for _ in range(2):
        hear(team, "look", LOG, FORWARD, has_twin=True)
    late = f"[This belongs to {first.delivery_id}, and came late]\n\n[Forwarded from Sam]\n> error E4471"
    assert bodies()[1:] == [late]
