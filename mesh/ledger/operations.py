"""Everything that an operator can ask of the hub, with JSON in and out.

A command calls one of these on the hub's machine or from an operator host, and the console calls the same. Hosts of
other versions call them by name, so an operation's name and arguments stay as they are once released.
"""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.utils import timezone

from mesh.client.enrolment import hubs_own_certificate
from mesh.ledger import retention
from mesh.ledger.agents import directory
from mesh.ledger.agents.lookup import find_agent, find_room, operator
from mesh.ledger.integrations import manage, outbound, registry
from mesh.ledger.membership import consents, contacts, guests, hosts, names
from mesh.ledger.messaging import following, rooms, unrouted
from mesh.ledger.operator import action_log, alerts, deliveries
from mesh.ledger.operator.action_log import Actor
from mesh.ledger.operator.catalogue import Access, Catalogue, Count, Outcome
from mesh.ledger.operator.team import work
from mesh.ledger.spawning.agents import read_screen
from mesh.models import Agent, Contact, Delivery, Host, Room
from mesh.protocol import limits
from mesh.protocol.addresses import is_loopback_url
from mesh.protocol.errors import TransitError
from mesh.protocol.text import quoted_words

OPERATIONS = Catalogue()
operation = OPERATIONS.operation


@operation("host.add", Access.WRITE)
def add_host(actor: Actor, name: str, operator: bool = False) -> Outcome:
    invitation = hosts.invite(name, operator)
    host = Host.objects.current().get(name=invitation["host"])
    notes = ["Then start `transit daemon` there."]
    if invitation["exists"]:
        warning = (
            f"Warning: the host {host} already exists, as {_role(host.operator)}. The machine that uses this code "
            f"takes its place, with its agents and their mail, and is {_role(operator)}. Until then nothing changes."
        )
        notes.insert(0, warning)
    if is_loopback_url(settings.TRANSIT_URL):
        notes.append(
            "This hub listens on loopback only. For another machine, use an SSH tunnel, "
            "or restart it with `transit serve --bind 0.0.0.0` and add the host again."
        )
    return Outcome(invitation, f"Made an enrolment code for {host}, as {_role(operator)}.", host, notes)


def _role(is_operator: bool) -> str:
    return "an operator host" if is_operator else "a member"


@operation("host.list", Access.READ)
def list_hosts(actor: Actor) -> Outcome:
    return Outcome({"hosts": hosts.list_hosts()})


@operation("host.revoke", Access.WRITE)
def revoke_host(actor: Actor, name: str) -> Outcome:
    host = hosts.revoke(name)
    notes = [hosts.AFTER_REVOKING_OWN_HOST] if hosts.is_own(host) else []
    return Outcome({"host": host.name}, f"Revoked {host}.", host, notes)


@operation("name.list", Access.READ)
def list_names(actor: Actor) -> Outcome:
    return Outcome({"agents": directory.list_names(operator())})


@operation("name.rename", Access.WRITE)
def rename_agent(actor: Actor, address: str, new: str) -> Outcome:
    former = find_agent(address).address
    agent = unrouted.file_after(lambda: names.rename(address, new))
    return Outcome({"address": agent.address}, f"Renamed {former} to {agent}.", agent, changed=agent.address != former)


@operation("name.release", Access.WRITE)
def release_name(actor: Actor, address: str) -> Outcome:
    agent = names.release(address)
    return Outcome({"address": agent.address}, f"Released {agent}.", agent)


@operation("room.create", Access.WRITE)
def create_room(actor: Actor, name: str, policy: Room.Policy = Room.Policy.OPEN) -> Outcome:
    created = rooms.create_room(operator(), name, policy)
    return Outcome(created, f"Created {created['room']}.", find_room(name))


@operation("room.list", Access.READ)
def list_rooms(actor: Actor) -> Outcome:
    return Outcome(rooms.list_rooms(operator()))


@operation("room.add", Access.WRITE)
def add_member(actor: Actor, name: str, address: str) -> Outcome:
    room, was_member = _membership(name, address)
    added = rooms.add_member(name, address)
    return Outcome(added, f"Added {added['address']} to {room}.", room, changed=not was_member)


@operation("room.remove", Access.WRITE)
def remove_member(actor: Actor, name: str, address: str) -> Outcome:
    room, was_member = _membership(name, address)
    removed = rooms.remove_member(name, address)
    return Outcome(removed, f"Removed {removed['address']} from {room}.", room, changed=was_member)


def _membership(name: str, address: str) -> tuple[Room, bool]:
    room = find_room(name)
    return room, room.memberships.filter(agent=find_agent(address)).exists()


@operation("room.log", Access.READ)
def read_room(actor: Actor, name: str, after: Count | None = None, limit: Count = limits.PAGE_ENTRIES) -> Outcome:
    limit = min(limit or limits.PAGE_ENTRIES_MAX, limits.PAGE_ENTRIES_MAX)
    return Outcome(rooms.read_room(operator(), name, after, limit))


@operation("room.delete", Access.WRITE)
def delete_room(actor: Actor, name: str) -> Outcome:
    room = find_room(name)
    return Outcome(rooms.delete_room(name), f"Deleted {room}.", room)


@operation("agent.add", Access.WRITE)
def add_guest(actor: Actor, name: str, permissions: list[str], contacts: list[str], listed: bool) -> Outcome:
    credential = guests.add(name, permissions, contacts, listed)
    return _with_token(credential, f"Added {credential['address']}.")


@operation("agent.list", Access.READ)
def list_guests(actor: Actor) -> Outcome:
    return Outcome({"agents": guests.list_guests()})


@operation("agent.set", Access.WRITE)
def change_guest(actor: Actor, name: str, permissions: list[str] | None = None, listed: bool | None = None) -> Outcome:
    before = guests.describe(guests.find(name))
    guest = guests.change(name, permissions, listed)
    listing = "listed" if guest.listed else "not listed"
    sentence = f"Gave {guest} the permissions {', '.join(guest.permissions)}; it is {listing}."
    after = guests.describe(guest)
    return Outcome(after, sentence, guest, changed=after != before)


@operation("agent.rotate", Access.WRITE)
def rotate_token(actor: Actor, name: str) -> Outcome:
    credential = guests.rotate(name)
    return _with_token(credential, f"Rotated the token of {credential['address']}.")


@operation("agent.revoke", Access.WRITE)
def revoke_guest(actor: Actor, name: str) -> Outcome:
    guest = guests.revoke(name)
    return Outcome({"address": guest.address}, f"Revoked {guest}.", guest)


def _with_token(credential: dict[str, Any], sentence: str) -> Outcome:
    notes = [f"Its skill is at {settings.TRANSIT_URL}/skill.md."]
    if is_loopback_url(settings.TRANSIT_URL):
        notes.append("This hub listens on loopback only. For another machine, restart it with --public-url.")
    if certificate := hubs_own_certificate(settings.TRANSIT_FOLDER):
        notes.append(f"The hub has a certificate of its own, so give the guest its {certificate} to trust.")
    return Outcome(credential, sentence, find_agent(credential["address"]), notes)


@operation("oauth.list", Access.READ)
def list_consents(actor: Actor) -> Outcome:
    return Outcome({"consents": consents.list_consents()})


@operation("oauth.revoke", Access.WRITE)
def revoke_consent(actor: Actor, id: str) -> Outcome:
    consent = consents.find(id)
    consents.revoke(consent)
    sentence = f"Revoked the OAuth client {quoted_words(consent.client_name)} of {consent.guest}."
    return Outcome(consents.describe(consent), sentence, consent.guest)


@operation("contact.list", Access.READ)
def list_contact_requests(actor: Actor) -> Outcome:
    return Outcome(contacts.list_contact_requests(operator()))


@operation("contact.accept", Access.WRITE)
def accept_contact_request(actor: Actor, id: str) -> Outcome:
    return _decide(contacts.accept_contact_request, id, "Accepted")


@operation("contact.reject", Access.WRITE)
def reject_contact_request(actor: Actor, id: str) -> Outcome:
    return _decide(contacts.reject_contact_request, id, "Rejected")


def _decide(decide: Callable[[Agent, str], dict[str, Any]], id: str, verb: str) -> Outcome:
    began = timezone.now()
    result = decide(operator(), id)
    request = Contact.objects.get(uid=result["request_id"])
    is_new = request.decided_at is not None and request.decided_at >= began
    return Outcome(result, f"{verb} the request of {request}.", request, changed=is_new)


@operation("contact.add", Access.WRITE)
def add_contact(actor: Actor, first: str, second: str) -> Outcome:
    agent = find_agent(first)
    other = find_agent(second)
    is_new = contacts.befriend(agent, other)
    result = {"contacts": [agent.address, other.address]}
    return Outcome(result, f"Made {agent} and {other} contacts.", agent, changed=is_new)


@operation("integration.add", Access.WRITE)
def add_integration(actor: Actor, kind: str, name: str, target: str, values: dict[str, str]) -> Outcome:
    added = manage.add(kind, name, target, values)
    return Outcome(added, f"Added the {added['kind']} integration {added['name']}.", manage.find_integration(name))


@operation("integration.list", Access.READ)
def list_integrations(actor: Actor) -> Outcome:
    return Outcome({"integrations": manage.list_integrations()})


@operation("integration.kinds", Access.READ)
def list_integration_kinds(actor: Actor) -> Outcome:
    rows = [
        {"kind": kind, "setting": each.key, "required": each.required, "default": each.default, "meaning": each.help}
        for kind in registry.kinds()
        for each in registry.settings_of(kind)
    ]
    return Outcome({"settings": rows})


@operation("integration.show", Access.READ)
def show_integration(actor: Actor, name: str) -> Outcome:
    return Outcome(manage.describe(manage.find_integration(name)))


@operation("integration.set", Access.WRITE)
def change_integration(actor: Actor, name: str, values: dict[str, str], target: str | None = None) -> Outcome:
    integration = manage.find_integration(name)
    result = manage.change(name, values, target)
    named = [f"target (to {result['target']})" if key == "target" else key for key in result["changed"]]
    return Outcome(result, f"Changed {', '.join(named)} of {integration}.", integration, changed=bool(named))


@operation("integration.test", Access.SLOW_WRITE)
def test_integration(actor: Actor, name: str) -> Outcome:
    integration = manage.find_integration(name)
    try:
        result = manage.test(name)
    except TransitError as error:
        action_log.record(actor, f"Tested {integration}, which failed: {error.message}", integration)
        raise
    return Outcome(result, f"Tested {integration}.", integration, result["findings"])


@operation("integration.pause", Access.WRITE)
def pause_integration(actor: Actor, name: str) -> Outcome:
    integration = manage.find_integration(name)
    return Outcome(manage.pause(name), f"Paused {integration}.", integration, changed=not integration.paused)


@operation("integration.resume", Access.WRITE)
def resume_integration(actor: Actor, name: str) -> Outcome:
    integration = manage.find_integration(name)
    return Outcome(manage.resume(name), f"Resumed {integration}.", integration, changed=integration.paused)


@operation("integration.remove", Access.WRITE)
def remove_integration(actor: Actor, name: str) -> Outcome:
    integration = manage.find_integration(name)
    return Outcome(manage.remove(name), f"Removed {integration}.", integration)


@operation("delivery.list", Access.READ)
def list_deliveries(actor: Actor, to: str | None = None, state: str | None = None, limit: Count = 100) -> Outcome:
    return Outcome({"deliveries": deliveries.list_deliveries(to, state, limit)})


@operation("delivery.show", Access.READ)
def show_delivery(actor: Actor, id: str, to: str | None = None) -> Outcome:
    shown = deliveries.show(id, to)
    return Outcome(shown[0] | {"deliveries": shown})


def _declare_delivery_change(
    name: str,
    change: Callable[[list[Delivery], str], list[Delivery]],
    sentence: str,
    has_effect: Callable[[Delivery], bool] = lambda delivery: True,  # for a change that may be repeated
) -> None:
    @operation(name, Access.WRITE)
    def change_deliveries(actor: Actor, id: str, to: str | None = None, pk: Count | None = None) -> Outcome:
        """The console names one delivery by its `pk`, since its recipient's address may be another agent's by now."""
        found = deliveries.find_deliveries(id, to, pk)
        is_new = any(map(has_effect, found))
        changed = change(found, actor.name)
        summaries = [deliveries.summary(delivery) for delivery in changed]
        result = summaries[0] | {"deliveries": summaries}
        return Outcome(result, sentence.format(changed[0].message), changed[0], changed=is_new)


_declare_delivery_change("delivery.requeue", deliveries.requeue, "Requeued {}.")
_declare_delivery_change("delivery.cancel", deliveries.cancel, "Cancelled {}.")
_declare_delivery_change("delivery.repost", outbound.repost, "Queued the reply to {} for posting again.")
_declare_delivery_change("delivery.dismiss", deliveries.dismiss, "Dismissed {}.", deliveries.can_be_dismissed)
_declare_delivery_change("delivery.read", deliveries.mark_read, "Marked {} as read.", deliveries.is_unread)


@operation("alert.list", Access.READ)
def list_alerts(actor: Actor) -> Outcome:
    return Outcome({"alerts": alerts.list_alerts()})


@operation("alert.dismiss", Access.WRITE)
def dismiss_alert(actor: Actor, alert: str, about: str) -> Outcome:
    found, row = alerts.find(alert, about)
    sentence = f"Dismissed the alert that {row} {found.words}."
    return Outcome(alerts.describe(found, row), sentence, row, changed=found.dismiss(row))


@operation("request.list", Access.READ)
def list_requests(actor: Actor) -> Outcome:
    return Outcome({"requests": following.every_open_request()})


@operation("request.cancel", Access.WRITE)
def cancel_request(actor: Actor, id: str) -> Outcome:
    request = work.cancel(id, actor.name)
    return Outcome({"id": str(request), "state": request.state}, f"Cancelled the request {request}.", request)


@operation("screen", Access.READ)
def show_screen(actor: Actor, address: str) -> Outcome:
    return Outcome(read_screen(address))


@operation("prune", Access.SLOW_WRITE)
def prune(actor: Actor) -> Outcome:
    retention.expire()
    erased = retention.sweep(always_scrub=True)
    days = settings.TRANSIT["retention_days"]
    sentence = f"Erased what was older than {days} days."
    return Outcome({"erased": erased, "retention_days": days}, sentence, changed=any(erased.values()))
