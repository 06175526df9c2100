"""The catalogue of the operator's operations."""

import re

import pytest
from django.contrib.admin.models import LogEntry

from mesh.ledger.operations import OPERATIONS
from mesh.ledger.operator import action_log
from mesh.ledger.operator.action_log import Actor
from mesh.models import Delivery, Room
from mesh.protocol.errors import TransitError
from mesh.protocol.tools import ROOM_POLICIES
from tests.support.basics import PROJECT
from transit_site.commands.administer.delivery import STATES

LAPTOP = Actor.on_host("laptop")


def run(operation, /, **arguments):
    return OPERATIONS.run(operation, arguments, LAPTOP).result


def logged():
    return [entry.change_message for entry in LogEntry.objects.order_by("pk")]


def test_a_change_is_logged_with_where_it_came_from_and_a_look_or_a_failure_is_not(ann):
    run("room.create", name="#Ops")
    run("room.list")
    with pytest.raises(TransitError, match="exists"):
        run("room.create", name="ops")
    assert logged() == ["Created #ops. By host laptop (command line)."]


def test_a_change_that_cannot_be_logged_is_not_made(ledger, monkeypatch):
    def fail(*arguments):
        raise TransitError("storage_full", "The disk is full.")

    monkeypatch.setattr(action_log, "record", fail)
    with pytest.raises(TransitError):
        run("room.create", name="ops")
    assert not Room.objects.exists()


def test_no_secret_reaches_the_log(ann):
    secrets = [
        run("host.add", name="box")["code"],
        run("agent.add", name="ci", permissions=["send"], contacts=[], listed=False)["token"],
        run("agent.rotate", name="ci")["token"],
        run("integration.add", kind="ingest", name="ci", target="ann", values={})["secret"],
    ]
    stored = str(list(LogEntry.objects.values()))
    assert len(logged()) == 4 and [secret for secret in secrets if secret in stored] == []


def test_the_console_shows_a_line_that_has_no_subject(ann, client, settings, monkeypatch):
    monkeypatch.setitem(settings.TRANSIT, "retention_days", 0)
    ann.acknowledge(ann.tell(ann))
    run("prune")
    client.force_login(LogEntry.objects.get().user)
    assert "By host laptop" in client.get("/admin/admin/logentry/").text


@pytest.mark.parametrize(
    ("operation", "arguments", "cause"),
    [
        ("room.burn", {}, "no operation"),
        ("room.create", {}, "name"),
        ("room.create", {"name": 5}, "name"),
        ("room.create", {"name": "ops", "policy": "secret"}, "policy"),
        ("room.create", {"name": "ops", "colour": "red"}, "colour"),
        ("room.create", ["ops"], "object"),
        ("contact.accept", {"id": "a\0"}, "NUL"),
        ("delivery.list", {"limit": -1}, "limit"),
        ("room.log", {"name": "ops", "after": 2**70}, "after"),
    ],
)
def test_wrong_arguments_are_refused_with_their_cause(ledger, operation, arguments, cause):
    with pytest.raises(TransitError, match=cause) as raised:
        OPERATIONS.run(operation, arguments, LAPTOP)
    assert raised.value.code == "invalid_argument"


def test_a_delivery_is_changed_alone_where_its_row_is_named(ann, bob, cat):
    ann.create_room(name="ops")
    bob.join_room(room="ops")
    cat.join_room(room="ops")
    sent = ann.send_message(to="#ops", message="hello")["id"]
    run("delivery.cancel", id=sent, pk=Delivery.objects.get(agent__address="bob@beta").pk)
    assert (bob.due(), cat.due()) == ([], [sent])


def test_the_commands_call_every_operation_and_no_other():
    source = "".join(path.read_text() for path in (PROJECT / "transit_site/commands").rglob("*.py"))
    called = set(re.findall(r'call_operation\(\s*"([\w.]+)"', source))
    delivery_changes = {f"delivery.{change}" for change in ("requeue", "cancel", "repost", "dismiss", "read")}
    assert called | delivery_changes == set(OPERATIONS.names())


def test_the_choices_of_commands_that_start_without_django_are_the_ledgers():
    assert list(STATES) == Delivery.State.values
    assert list(ROOM_POLICIES) == Room.Policy.values
