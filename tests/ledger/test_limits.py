"""The limits of docs/reliability.md that the ledger holds, each at its edge and just past it."""

from datetime import timedelta

from django.utils import timezone

from mesh.ledger import retention
from mesh.ledger.membership import presence
from mesh.models import Agent, Delivery
from mesh.protocol.sockets import wire


def state_of(id):
    return Delivery.objects.get(message__uid=id).state


def test_a_body_is_measured_in_bytes(ann, bob):
    body = "é" * 32_768
    assert bob.read_message(id=ann.tell(bob, body))["body"] == body
    assert ann.refusal("send_message", to=bob.address, message=body + "x") == "body_too_large"


def test_a_name(ann):
    assert ann.create_room(name="a" * 32)["room"] == "#" + "a" * 32
    assert ann.refusal("create_room", name="a" * 33) == "invalid_argument"


def test_a_short_argument_is_refused_and_a_folder_or_title_cut(alpha, ann):
    assert ann.list_agents(query="é" * 1024)["agents"] == []
    assert ann.refusal("list_agents", query="é" * 1025) == "invalid_argument"
    entry = wire.RosterEntry("ann", agent_id=ann.agent.uid, cwd="é" * 1025, title="é" * 201)
    presence.apply_roster(alpha.pk, alpha.link, wire.Roster([entry]))
    assert Agent.objects.values_list("cwd", "title").get(pk=ann.agent.pk) == ("é" * 1024, "é" * 200)


def test_the_words_of_a_search(ann, bob):
    ann.tell(bob, "present")
    assert not bob.search_messages(query="present " * 31 + "absent")["entries"]
    assert bob.search_messages(query="present " * 32 + "absent")["entries"]


def test_the_entries_of_a_page(ann, bob):
    for _ in range(201):
        ann.tell(bob)
    pages = [bob.read_inbox(after=after, limit=1000) for after in (1, 0)]
    assert [(len(page["entries"]), page["more"]) for page in pages] == [(200, False), (200, True)]


def test_the_size_of_an_attachment(ann):
    file = {"filename": "large.bin", "sha256": "0" * 64}
    assert ann.upload_attachment(size=100 * 2**20, **file)["url"]
    assert ann.refusal("upload_attachment", size=100 * 2**20 + 1, **file) == "body_too_large"


def test_the_refusals_of_a_delivery(ann, bob):
    id = ann.tell(bob)
    for _ in range(39):
        bob.refuse(id, "broken")
    assert state_of(id) == "queued"
    bob.refuse(id, "broken")
    assert state_of(id) == "dead"


def test_the_time_that_a_delivery_waits(ann, bob, monkeypatch):
    id, month_end = ann.tell(bob), timezone.now() + timedelta(days=30)
    for moment, state in ((month_end - timedelta(minutes=1), "queued"), (month_end, "dead")):
        monkeypatch.setattr(timezone, "now", lambda moment=moment: moment)
        retention.expire()
        assert state_of(id) == state
