"""The log has every change, none that changed nothing, and no dead link."""

import re
from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.utils import timezone

from mesh.ledger.integrations import manage, secrets
from mesh.ledger.membership import contacts, guests
from mesh.ledger.operations import OPERATIONS
from mesh.ledger.operator.action_log import Actor
from mesh.models import Contact, Host, Integration, User
from mesh.protocol.errors import TransitError
from tests.admin.scene import delivery_of, page_of


def run(operation, /, **arguments):
    return OPERATIONS.run(operation, arguments, Actor("somebody"))


def logged():
    return list(LogEntry.objects.order_by("pk").values_list("change_message", flat=True))


def test_what_is_done_twice_is_logged_once(ann, bob, cat, operator):
    guests.add("pal")
    manage.add("ingest", "ci", "ann", {})
    ann.create_room(name="ops")
    dead = ann.tell(bob)
    bob.refuse(dead, "refused", retryable=False)
    accepted, rejected = (each.request_contact(address=ann.address)["request_id"] for each in (bob, cat))
    changes = [
        ("room.add", {"name": "ops", "address": bob.address}),
        ("room.remove", {"name": "ops", "address": bob.address}),
        ("agent.set", {"name": "pal", "listed": True}),
        ("contact.accept", {"id": accepted}),
        ("contact.reject", {"id": rejected}),
        ("contact.add", {"first": "pal", "second": "bob"}),
        ("integration.set", {"name": "ci", "values": {}, "target": "bob"}),
        ("integration.pause", {"name": "ci"}),
        ("integration.resume", {"name": "ci"}),
        ("delivery.dismiss", {"id": dead}),
        ("delivery.read", {"id": ann.tell(operator)}),
        ("name.rename", {"address": ann.address, "new": "lead"}),
    ]
    for operation, arguments in changes:
        assert [run(operation, **arguments).changed for _ in range(2)] == [True, False], operation
    run("prune")
    assert len(logged()) == len(changes)


def test_a_role_that_is_saved_unchanged_is_not_logged(console):
    console.post(page_of(User.objects.get(), "role"), {"role": "operator"})
    assert logged() == []


def test_it_names_the_settings_that_changed_and_no_secret(ann, bob):
    manage.add("ingest", "ci", "ann", {"instructions": "Be brief."})
    [key] = secrets.unseal(Integration.objects.get().secrets)
    run(
        "integration.set",
        name="ci",
        values={key: "a-secret-of-my-very-own-making-0123", "instructions": "Be brief."},
        target="bob",
    )
    assert logged() == [f"Changed target (to bob@beta), {key} of ci. By somebody."]


def test_a_failed_test_is_logged_with_its_cause(ledger):
    guests.add("pal")
    manage.add("ingest", "ci", "pal@guest", {})
    guests.revoke("pal")
    with pytest.raises(TransitError):
        run("integration.test", name="ci")
    assert logged()[0].startswith("Tested ci, which failed: Its target pal@guest has gone")


def test_a_subject_that_has_gone_is_named_without_a_link(console, ann, bob):
    guests.add("pal")
    run("contact.reject", id=ann.request_contact(address="pal@guest")["request_id"])
    rejected = str(Contact.objects.get())
    Contact.objects.update(requested_at=timezone.now() - timedelta(days=365))
    contacts.forget_stale_requests()
    run("agent.set", name="pal", listed=True)
    console.post(page_of(delivery_of(ann.tell(bob)), "cancel"))
    page = console.get("/admin/admin/logentry/").text
    links = re.findall(r'<a class="t-link" href="([^"]+)"', page)
    assert [console.get(link).status_code for link in links] == [200, 200] and rejected in page


def test_revoking_the_hubs_own_host_says_what_it_does(console, settings, alpha, beta):
    own_host, other = Host.objects.order_by("name")
    settings.TRANSIT_HUB = settings.TRANSIT_HUB | {"host_id": own_host.uid}
    assert "cut off for good" in console.get(page_of(other, "revoke")).text
    own = console.get(page_of(own_host, "revoke")).text
    assert "cut off for good" not in own and "enrols it again" in own
    assert "enrols it again" in run("host.revoke", name="alpha").notes[0]
