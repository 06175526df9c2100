"""Contacts and blocks. No answer tells a requester whether an address exists, or that it is blocked."""

from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from mesh.ledger import changes
from mesh.ledger.entries import Filing
from mesh.ledger.relations import Relations, across_a_block
from mesh.ledger.routing import no_route, resolve
from mesh.ledger.transactions import atomic
from mesh.models import Agent, Block, Contact, Message
from mesh.protocol import limits
from mesh.protocol.addresses import Address, parse_address
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.ids import new_id, timestamp
from mesh.protocol.text import quoted

PENDING, ACCEPTED, REJECTED = Contact.State.PENDING, Contact.State.ACCEPTED, Contact.State.REJECTED
_BLOCKS_PER_AGENT = 1000


@atomic
def request_contact(agent: Agent, address: str, note: str = "") -> dict[str, Any]:
    typed, other = _other_party(agent, address)
    if other and other.is_operator:
        raise invalid(f"Every agent may write to {other}; just send your message.")
    reachable = other is not None and not Relations.between(agent, other).blocked(agent, other)
    if other and reachable and (settled := _meet(agent, other)):
        return _result(settled)

    own = agent.requests_made.filter(Q(address=str(typed), addressee=None) | Q(addressee=other.pk if other else 0))
    request = own.order_by("addressee").first() or Contact(uid=new_id("req"), requester=agent, shown=False)
    if request.state == ACCEPTED:  # across a block, which leaves the contact as it is for when it is lifted
        return {"request_id": request.uid, "state": PENDING.value}
    if not request.pk or request.state == REJECTED:
        _check_quota(agent)
        request.state, request.shown, request.requested_at = PENDING, False, timezone.now()
    if not request.shown:
        request.address, request.addressee, request.note = str(typed), other, note
        recently_rejected = request.decided_at and request.decided_at > timezone.now() - timedelta(days=1)
        request.shown = reachable and not recently_rejected
        request.save()
        if other and request.shown:
            words = f"{agent} asks to be your contact ({request.uid}). Your human decides; see list_contact_requests."
            _notify(Message.Kind.CONTACT_REQUESTED, other, agent, words)
    return _result(request)


def list_contact_requests(agent: Agent) -> dict[str, Any]:
    outgoing = agent.requests_made.filter(state=PENDING).select_related("requester").order_by("pk")
    return {"incoming": [_describe(each) for each in _incoming(agent)], "outgoing": [_describe(o) for o in outgoing]}


@atomic
def accept_contact_request(agent: Agent, request_id: str) -> dict[str, Any]:
    return _result(_accept(_find_request(agent, request_id, ACCEPTED)))


@atomic
def reject_contact_request(agent: Agent, request_id: str) -> dict[str, Any]:
    request = _find_request(agent, request_id, REJECTED)
    if request.state != REJECTED:
        request.state, request.decided_at = REJECTED, timezone.now()
        request.save()
    return _result(request)


def list_contacts(agent: Agent) -> dict[str, Any]:
    blocks = list(agent.blocks_made.select_related("blocked"))
    accepted = Contact.objects.filter(Q(requester=agent) | Q(addressee=agent), state=ACCEPTED)
    parties = {party for each in accepted.select_related("requester", "addressee") for party in _parties(each)}
    contacts = parties - {agent} - {block.blocked for block in blocks}
    return {
        "contacts": sorted(contact.address for contact in contacts),
        "blocked": sorted(b.blocked.address if b.blocked and not agent.is_guest else b.address for b in blocks),
    }


@atomic
def block_contact(agent: Agent, address: str) -> dict[str, Any]:
    typed, other = _other_party(agent, address)
    if other and other.is_operator:
        raise TransitError("forbidden", f"{other} cannot be blocked; tell your human instead.")
    if not other and not agent.is_guest:
        raise no_route(agent, typed)
    shown = other.address if other and (typed.is_bare or not agent.is_guest) else str(typed)
    if not _blocks(agent, typed, other).exists():
        if agent.blocks_made.count() >= _BLOCKS_PER_AGENT:
            raise invalid(f"You have blocked {_BLOCKS_PER_AGENT:,} addresses, the most there can be; unblock some.")
        Block.objects.create(blocker=agent, blocked=other, address=shown)
        changes.announce(changes.HOSTS, [agent.host_id])
    return {"address": shown}


@atomic
def unblock_contact(agent: Agent, address: str) -> dict[str, Any]:
    typed, other = _other_party(agent, address)
    _blocks(agent, typed, other).delete()
    changes.announce(changes.HOSTS, [agent.host_id])
    return {"address": other.address if other and (typed.is_bare or not agent.is_guest) else str(typed)}


@atomic
def befriend(agent: Agent, other: Agent) -> None:
    """The operator makes two agents contacts, with no request and no notice."""
    if agent != other and not other.is_operator and not Relations.between(agent, other).are_contacts(agent, other):
        fields = {"state": ACCEPTED, "decided_at": timezone.now(), "address": other.address, "shown": True}
        Contact.objects.update_or_create(
            requester=agent, addressee=other, defaults=fields, create_defaults=fields | {"uid": new_id("req")}
        )


@atomic
def forget_stale_requests() -> None:
    """Else requests that nobody will ever answer would use up their sender's quota for good."""
    cutoff = timezone.now() - timedelta(seconds=limits.EXPIRY_SECONDS)
    Contact.objects.exclude(state=ACCEPTED).filter(requested_at__lt=cutoff).delete()


def _other_party(agent: Agent, address: str) -> tuple[Address, Agent | None]:
    typed = parse_address(address)
    if typed.is_room:
        raise invalid(f"{typed} is a room; give an agent's address.")
    other = resolve(agent, typed)
    if other == agent:
        raise invalid(f"{typed} is your own address; give another agent's.")
    if not other and typed.is_bare:
        raise no_route(agent, typed)
    return typed, other


def _meet(agent: Agent, other: Agent) -> Contact | None:
    """Their accepted contact, if they have one or the other side has asked for one."""
    between = Contact.objects.filter(Q(requester=agent, addressee=other) | Q(requester=other, addressee=agent))
    if accepted := between.filter(state=ACCEPTED).first():
        return accepted
    asked = between.filter(requester=other, state=PENDING).first()
    return asked and _accept(asked)


def _accept(request: Contact) -> Contact:
    if request.state != ACCEPTED and request.addressee:
        request.state, request.decided_at, request.shown = ACCEPTED, timezone.now(), True
        request.save()
        Contact.objects.filter(requester=request.addressee, addressee=request.requester).delete()
        words = f"{request.addressee} is now your contact. You may write to each other."
        _notify(Message.Kind.CONTACT_ACCEPTED, request.requester, request.addressee, words)
    return request


def _check_quota(agent: Agent) -> None:
    if agent.requests_made.filter(state=PENDING).count() >= limits.PENDING_CONTACT_REQUESTS:
        message = f"You have {limits.PENDING_CONTACT_REQUESTS} requests pending; wait until some are answered."
        raise TransitError("rate_limited", message)


def _decidable_by(agent: Agent) -> QuerySet[Contact]:
    """The operator decides for any agent."""
    shown = Contact.objects.filter(shown=True).select_related("requester", "addressee").order_by("pk")
    return shown if agent.is_operator else shown.filter(addressee=agent).exclude(requester__in=across_a_block(agent))


def _incoming(agent: Agent) -> QuerySet[Contact]:
    return _decidable_by(agent).filter(state=PENDING)[: limits.PAGE_ENTRIES_MAX]


def _find_request(agent: Agent, request_id: str, decision: str) -> Contact:
    """A pending request, or one with this decision already, so that deciding can be repeated."""
    if request := _decidable_by(agent).filter(uid=request_id.strip().lower(), state__in=[PENDING, decision]).first():
        return request
    raise TransitError("not_found", f"There is no pending request {quoted(request_id)} for you; list the requests.")


def _blocks(agent: Agent, typed: Address, other: Agent | None) -> QuerySet[Block]:
    return agent.blocks_made.filter(Q(address=str(typed)) | Q(blocked=other.pk if other else 0))


def _notify(kind: str, to: Agent, about: Agent, words: str) -> None:
    filing = Filing()
    filing.add_notice(kind, to, words, sender=about)
    filing.save()


def _parties(contact: Contact) -> list[Agent]:
    return [party for party in (contact.requester, contact.addressee) if party]


def _describe(request: Contact) -> dict[str, Any]:
    return {
        "request_id": request.uid,
        "from": request.requester.address,
        "to": request.address,
        "note": request.note,
        "ts": timestamp(request.requested_at),
    }


def _result(request: Contact) -> dict[str, Any]:
    return {"request_id": request.uid, "state": str(request.state)}
