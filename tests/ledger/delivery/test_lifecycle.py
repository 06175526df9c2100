"""A delivery's state has one writer, and what it does depends on the table of kinds."""

import ast
import re

import pytest

from mesh.ledger.delivery import kinds
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.lifecycle import STATE_FIELDS
from mesh.models import Delivery, Message
from tests.support.source import modules

WRITING_CALLS = {
    "Delivery",
    "new",
    "create",
    "update",
    "save",
    "bulk_update",
    "get_or_create",
    "update_or_create",
    "setattr",
}
ANOTHER_MODEL = re.compile(r"(?!Delivery\b)[A-Z]\w+\.objects\b")
RAW_WRITE = re.compile(r'(UPDATE|INSERT INTO)\s+"?mesh_delivery\b')


def state_writes(tree):
    """Gives the state fields that this code assigns, or names in a call that writes."""
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) != "self":
            found.add(node.attr)
        elif isinstance(node, ast.Constant) and RAW_WRITE.search(str(node.value)):
            found.update(STATE_FIELDS)
        elif isinstance(node, ast.Call):
            called = ast.unparse(node.func)
            if called.rpartition(".")[2] in WRITING_CALLS and not ANOTHER_MODEL.match(called):
                found.update(keyword.arg for keyword in node.keywords)
                found.update(each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return found & set(STATE_FIELDS)


@pytest.mark.parametrize(
    "code",
    [
        "entry.open = False",
        "a.x, a.due_at = pair",
        "entry.attempts += 1",
        "agent.deliveries.filter(seq=1).update(remind_at=None)",
        "Delivery.objects.update(state='dead')",
        "Delivery(reason='x')",
        "fast_sql.new(Delivery, due_at=now)",
        "fast_sql.update(entries, 'read_at')",
        "entry.save(update_fields=['closed_at'])",
        "cursor.execute('UPDATE mesh_delivery SET open = false')",
    ],
)
def test_the_check_notices_each_way_of_writing(code):
    assert state_writes(ast.parse(code))


def test_only_the_lifecycle_writes_the_state_of_a_delivery():
    trees = modules("mesh/ledger", "mesh/hub", "mesh/admin", "mesh/models", "transit_site")
    assert {path: fields for path, tree in trees.items() if (fields := state_writes(tree))} == {
        "mesh/ledger/delivery/lifecycle.py": set(STATE_FIELDS),
        "mesh/ledger/membership/contacts.py": {"state"},  # This is the state of a contact request.
        "mesh/ledger/delivery/requests.py": {"state", "closed_at"},  # These two write a request's.
        "mesh/ledger/delivery/stalls.py": {"reminded_at"},
        "mesh/ledger/integrations/outbound.py": {"attempts", "dismissed_at", "due_at", "queued_at"},  # a post's
        "mesh/ledger/integrations/held.py": {"due_at"},  # a held event's
        "mesh/ledger/spawning/host_calls.py": {"state"},  # a host call's
        "mesh/ledger/oauth/authorizing.py": {"state"},  # OAuth's parameter of that name
    }


def test_every_field_of_a_delivery_is_either_state_or_its_place():
    place = {"id", "message", "agent", "seq", "answer_in_room", "wake"}
    assert {field.name for field in Delivery._meta.concrete_fields} == place | set(STATE_FIELDS)


def test_every_kind_has_its_row():
    assert set(kinds.BEHAVIOURS) == set(Message.Kind)


@pytest.mark.parametrize(
    ("behaviour", "stays_open", "is_reminded"),
    [
        (kinds.Behaviour(), False, False),
        (kinds.Behaviour(must_be_settled=True), True, False),
        (kinds.Behaviour(must_be_settled=True, is_reminded=True), True, True),
    ],
)
def test_a_new_kind_needs_only_its_row(bob, monkeypatch, behaviour, stays_open, is_reminded):
    monkeypatch.setitem(kinds.BEHAVIOURS, "novel", behaviour)
    filing = Filing()
    filing.file_notice("novel", bob.agent, "Something has happened.")
    filing.save()
    [id] = bob.due()
    bob.acknowledge(id)
    delivery = Delivery.objects.get()
    assert (delivery.state, delivery.open, bool(delivery.remind_at)) == ("injected", stays_open, is_reminded)
    assert [(entry["kind"], entry["room"]) for entry in bob.entries()] == [("novel", None)]
