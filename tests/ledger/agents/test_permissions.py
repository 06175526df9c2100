"""Every tool, as each kind of guest. A tool that is added to the catalogue needs a row here."""

from types import SimpleNamespace

import pytest
from django.db import transaction

from mesh.hub import calls as hub_tools
from mesh.ledger.integrations import inbound, manage
from mesh.ledger.membership import guests
from mesh.ledger.messaging import rooms, sending
from mesh.protocol.adapters.connectors import Event
from mesh.protocol.errors import TransitError
from mesh.protocol.tools import PERMISSIONS, TOOLS
from tests.support.guest_cast import add_guest, attach, befriend

OK, FLEET_ONLY = "ok", "fleet only"
NEEDS_CONTACT = {"stranger": "contact_required", "blocked": "contact_required"}
NEVER_RECEIVED = {"stranger": "not_found", "blocked": "not_found"}

# tool: (what it needs, its arguments, who is refused with what). Upper-case values stand for things in the scene.
TABLE = {
    "whoami": (None, {}, {}),
    "claim_name": (FLEET_ONLY, {"name": "other"}, {}),
    "list_agents": ("directory", {}, {}),
    "send_message": ("send", {"to": "bob@beta", "message": "hi"}, NEEDS_CONTACT),
    "send_message to a room": ("send rooms", {"to": "#ops", "message": "hi"}, {}),
    "send_message with a file": (
        "send attachments",
        {"to": "bob@beta", "message": "hi", "attachments": "OWN_FILES"},
        NEEDS_CONTACT,
    ),
    "read_message": ("inbox", {"id": "FROM_BOB"}, NEVER_RECEIVED),
    "chat_reply": ("channels", {"delivery_id": "DELIVERY", "conversation_id": "c", "message": "hi"}, {}),
    "mark_handled": ("inbox", {"delivery_id": "FROM_BOB"}, NEVER_RECEIVED),
    "mark_handled for a channel": ("inbox channels", {"delivery_id": "DELIVERY"}, {}),
    "check_inbox": ("inbox", {}, {}),
    "read_inbox": ("inbox", {}, {}),
    "set_inbox_bookmark": ("inbox", {"sequence": 0}, {}),
    "wait_for_message": ("inbox", {"timeout_seconds": 0}, {}),
    "search_messages": ("inbox", {"query": "hello"}, {}),
    "message_status": (FLEET_ONLY, {"id": "FROM_BOB"}, {}),
    "cancel_message": (FLEET_ONLY, {"id": "FROM_BOB"}, {}),
    "list_requests": ("inbox", {}, {}),
    "spawn_agent": (FLEET_ONLY, {"name": "w1", "harness": "pi", "host": "beta", "folder": "/code"}, {}),
    "stop_agent": (FLEET_ONLY, {"address": "bob@beta"}, {}),
    "list_rooms": ("rooms", {}, {}),
    "create_room": (FLEET_ONLY, {"name": "mine"}, {}),
    "join_room": ("rooms", {"room": "ops"}, {}),
    "leave_room": ("rooms", {"room": "ops"}, {}),
    "read_room": ("rooms", {"room": "ops"}, {}),
    "request_contact": ("contacts", {"address": "bob@beta"}, {}),
    "list_contact_requests": ("contacts", {}, {}),
    "accept_contact_request": ("contacts", {"request_id": "REQUEST"}, {}),
    "reject_contact_request": ("contacts", {"request_id": "REQUEST"}, {}),
    "list_contacts": ("contacts", {}, {}),
    "block_contact": ("contacts", {"address": "bob@beta"}, {}),
    "unblock_contact": ("contacts", {"address": "bob@beta"}, {}),
    "save_attachment": (FLEET_ONLY, {"attachment_id": "BOBS_FILE"}, {}),
    "upload_attachment": ("attachments", {"filename": "f", "size": 1, "sha256": "0" * 64}, {}),
    "complete_attachment": ("attachments", {"attachment_id": "OWN_FILE"}, {}),
    "download_attachment": ("attachments", {"attachment_id": "BOBS_FILE"}, NEVER_RECEIVED),
}
ROLES = ["stranger", "contact", "blocked", "revoked", *(f"without {permission}" for permission in PERMISSIONS)]


@pytest.fixture
def call(monkeypatch, db):
    """Calls a tool by the hub's own way in, on this thread, and undoes what it did."""

    async def run(function, *arguments):
        return function(*arguments)

    async def commit(request):
        return sending.send_all([request])[0]

    pushed = SimpleNamespace(save=lambda: run(list))
    monkeypatch.setattr(
        hub_tools,
        "hub",
        SimpleNamespace(
            read=run, search=run, write=run, pushed=pushed, relay=None, commit=commit, wakeups=hub_tools.hub.wakeups
        ),
    )

    def call(player, tool, arguments):
        with transaction.atomic():
            try:
                hub_tools.call_tool(player.caller, TOOLS[tool], arguments).send(None)
            except StopIteration:
                return OK
            except TransitError as error:
                return error.code
            finally:
                transaction.set_rollback(True)
        raise AssertionError(f"{tool} waits")

    return call


def set_the_scene(role, gus, ann, bob, cat):
    bob.create_room(name="ops")
    rooms.add_member("ops", gus.address)
    manage.add("ingest", "site", gus.address, {"reply_url": "http://127.0.0.1:9/unused", "secret": "s" * 16})
    event = Event(key="e", conversation_id="c", content="hello", reply_target={})
    delivery = inbound.ingest(manage.find_integration("site"), [event])[0].delivery_id
    gus.read_message(id=delivery)
    if role != "stranger":
        befriend(gus, bob)
    if role == "blocked":
        bob.block_contact(address=gus.address)
    own, bobs = attach(gus), attach(bob)
    scene = {
        "FROM_BOB": bob.tell(cat if role in NEVER_RECEIVED else gus, attachments=[bobs]),
        "REQUEST": ann.request_contact(address=gus.address)["request_id"],
        "DELIVERY": delivery,
        "OWN_FILE": own,
        "OWN_FILES": [own],
        "BOBS_FILE": bobs,
    }
    if role == "revoked":
        guests.revoke("gus")
    elif role.startswith("without"):
        guests.change("gus", [each for each in PERMISSIONS if role != f"without {each}"])
    return scene


def expected(role, needs, refused):
    if role == "revoked":
        return "no_identity"
    if needs == FLEET_ONLY or role.removeprefix("without ") in (needs or "").split():
        return "forbidden"
    return refused.get(role, OK)


def test_the_table_has_every_tool():
    assert {row.split()[0] for row in TABLE} == set(TOOLS)


@pytest.mark.parametrize("role", ROLES)
def test_each_tool_answers_as_the_table_says(role, call, ann, bob, cat):
    gus = add_guest("gus")
    scene = set_the_scene(role, gus, ann, bob, cat)
    outcomes = {
        row: call(gus, row.split()[0], {name: scene.get(value, value) for name, value in arguments.items()})
        for row, (_, arguments, _) in TABLE.items()
    }
    assert outcomes == {row: expected(role, needs, refused) for row, (needs, _, refused) in TABLE.items()}
