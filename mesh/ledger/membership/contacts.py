"""Contacts. No answer tells a requester whether an address exists, or that it is blocked."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from mesh.ledger.agents.callers import tool_handler
from mesh.ledger.agents.lookup import addresses_of, find_counterpart
from mesh.ledger.agents.visibility import Relations, across_a_block
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.membership.blocks import bind_blocks
from mesh.models import Agent, Contact, Message
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.ids import new_id, timestamp
from mesh.protocol.text import quoted

PENDING, ACCEPTED, REJECTED = Contact.State.PENDING, Contact.State.ACCEPTED, Contact.State.REJECTED


@tool_handler
@atomic
def request_contact(agent: Agent, address: str, note: str = "") -> dict[str, Any]:
    wanted, other = find_counterpart(agent, address)
    if other and other.is_operator:
        raise invalid(f"Every agent may write to {other}; just send your message.")
    bind_blocks(agent)
    reachable = other is not None and not Relations.between(agent, other).blocked(agent, other)
    if other and reachable and (settled := _meet(agent, other)):
        return _result(settled)

    request = _own_request(agent, wanted, other)
    if request.state == ACCEPTED:  # across a block, which leaves the contact as it is for when it is lifted
        return {"request_id": request.uid, "state": PENDING.value}
    # What the requester can see must change, or not, whatever has become of the request.
    is_new = not request.pk or request.state not in _seeming_pending(agent)
    if is_new:
        _check_quota(agent)
    if is_new or not _is_recent(request.requested_at):
        request.note, request.requested_at = note, timezone.now()
    _present(request, other, reachable)
    return _result(request)


@tool_handler
def list_contact_requests(agent: Agent) -> dict[str, Any]:
    outgoing = _unanswered(agent).select_related("requester").order_by("pk")
    return {"incoming": [_describe(each) for each in _incoming(agent)], "outgoing": [_describe(o) for o in outgoing]}


@tool_handler
@atomic
def accept_contact_request(agent: Agent, request_id: str) -> dict[str, Any]:
    return _result(_accept(_find_request(agent, request_id, ACCEPTED)))


@tool_handler
@atomic
def reject_contact_request(agent: Agent, request_id: str) -> dict[str, Any]:
    request = _find_request(agent, request_id, REJECTED)
    if request.state != REJECTED:
        request.state, request.decided_at = REJECTED, timezone.now()
        request.save()
    return _result(request)


@tool_handler
def list_contacts(agent: Agent) -> dict[str, Any]:
    blocks = list(agent.blocks_made.select_related("blocked"))
    accepted = Contact.objects.filter(Q(requester=agent) | Q(addressee=agent), state=ACCEPTED)
    parties = {party for each in accepted.select_related("requester", "addressee") for party in _parties(each)}
    contacts = parties - {agent} - {block.blocked for block in blocks}
    return {
        "contacts": sorted(contact.address for contact in contacts),
        "blocked": sorted({b.blocked.address if b.blocked and not agent.is_guest else b.address for b in blocks}),
    }


@atomic
def befriend(agent: Agent, other: Agent) -> None:
    """The operator makes two agents contacts, with no request and no notice."""
    if agent == other:
        raise invalid(f"{agent} is named twice; give two agents.")
    if not (agent.is_operator or other.is_operator or Relations.between(agent, other).are_contacts(agent, other)):
        _requests_between(agent, other).delete()
        fields = {"state": ACCEPTED, "decided_at": timezone.now(), "address": other.address}
        Contact.objects.create(uid=new_id("req"), requester=agent, addressee=other, **fields)


@atomic
def forget_stale_requests() -> None:
    """Else requests that nobody will ever answer would use up their sender's quota for good."""
    cutoff = timezone.now() - timedelta(seconds=limits.EXPIRY_SECONDS)
    Contact.objects.exclude(state=ACCEPTED).filter(requested_at__lt=cutoff).delete()


def _own_request(agent: Agent, wanted: str, other: Agent | None) -> Contact:
    """A guest has one for each address, or it would learn that two addresses are one agent."""
    made = agent.requests_made.all()
    to_other = made.filter(addressee=other).first() if other else None
    if to_other and (to_other.state == ACCEPTED or not agent.is_guest):
        return to_other
    by_address = made.filter(address=wanted).exclude(state=ACCEPTED).first()
    return by_address or Contact(uid=new_id("req"), requester=agent, address=wanted, shown=False)


def _present(request: Contact, other: Agent | None, reachable: bool) -> None:
    """Saves the request as pending, and shows it to its addressee unless that has it or has lately refused it."""
    under_another_address = request.requester.requests_made.filter(addressee=other).exclude(pk=request.pk)
    if other and any(map(_holds_back, under_another_address)):
        other = None
    elif other:
        under_another_address.update(addressee=None, shown=False)
    is_due = other is not None and reachable and not (request.addressee == other and _holds_back(request))
    request.shown = is_due or (request.addressee == other and request.shown and request.state == PENDING)
    request.state, request.addressee = PENDING, other
    request.save()
    if other and is_due:
        words = f"{request.requester} asks to be your contact ({request.uid}). Your human decides"
        _notify(Message.Kind.CONTACT_REQUESTED, other, request.requester, f"{words}; see list_contact_requests.")


def _holds_back(request: Contact) -> bool:
    return (request.shown and request.state == PENDING) or _is_recent(request.decided_at)


def _is_recent(moment: datetime | None) -> bool:
    return moment is not None and moment > timezone.now() - timedelta(days=1)


def _requests_between(first: Agent, second: Agent) -> QuerySet[Contact]:
    """With those that name an address of either and have not reached it."""
    found = Q()
    for one, other in ((first, second), (second, first)):
        found |= Q(requester=one) & (Q(addressee=other) | Q(addressee=None, address__in=addresses_of(other)))
    return Contact.objects.filter(found)


def _seeming_pending(agent: Agent) -> list[str]:
    """To a guest a rejection looks like silence, since it would show that the address exists and reads its mail."""
    return [PENDING, REJECTED] if agent.is_guest else [PENDING]


def _unanswered(agent: Agent) -> QuerySet[Contact]:
    return agent.requests_made.filter(state__in=_seeming_pending(agent))


def _meet(agent: Agent, other: Agent) -> Contact | None:
    """Their accepted contact, if they have one or the other side has asked for one."""
    between = _requests_between(agent, other).exclude(addressee=None)
    if accepted := between.filter(state=ACCEPTED).first():
        return accepted
    asked = between.filter(requester=other, state=PENDING).first()
    return asked and _accept(asked)


def _accept(request: Contact) -> Contact:
    if request.state != ACCEPTED and request.addressee:
        request.state, request.decided_at, request.shown = ACCEPTED, timezone.now(), True
        request.save()
        _requests_between(request.requester, request.addressee).exclude(pk=request.pk).delete()
        words = f"{request.addressee} is now your contact. You may write to each other."
        _notify(Message.Kind.CONTACT_ACCEPTED, request.requester, request.addressee, words)
    return request


def _check_quota(agent: Agent) -> None:
    if _unanswered(agent).count() >= limits.PENDING_CONTACT_REQUESTS:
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


def _notify(kind: str, to: Agent, about: Agent, words: str) -> None:
    if Relations.between(to, about).blocked(to, about):  # the operator may decide across a block
        return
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
