"""Makes and lists contacts. No answer tells a requester whether an address exists, or that it is blocked."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from mesh.ledger.agents.callers import tool_handler
from mesh.ledger.agents.lookup import addresses_of, find_counterpart
from mesh.ledger.agents.visibility import Exposure, Relations, Right, across_a_block, exposes, may
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.notices import Words
from mesh.ledger.membership.blocks import bind_blocks, has_blocked
from mesh.models import Agent, Contact, Message
from mesh.models.contacts import ContactQuerySet
from mesh.protocol import limits
from mesh.protocol.addresses import parse_address
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.ids import new_id, timestamp
from mesh.protocol.text import quoted

PENDING = Contact.State.PENDING
ACCEPTED = Contact.State.ACCEPTED
REJECTED = Contact.State.REJECTED
_OWN_BLOCK = "You have blocked {}, so it is not told and no answer will come; call unblock_contact, then ask again."


@tool_handler
@atomic
def request_contact(agent: Agent, address: str, note: str = "") -> dict[str, Any]:
    wanted, other = find_counterpart(agent, address)
    if other and exposes(other, Exposure.TO_EVERYONE):
        raise invalid(f"Every agent may write to {other}; just send your message.")
    bind_blocks(agent)
    reachable = other is not None and not Relations.between(agent, other).blocked(agent, other)
    if other and reachable and (contact := _existing_or_mutual_contact(agent, other)):
        return _result(contact)

    request = _own_request(agent, wanted, other)
    own_block = {"note": _OWN_BLOCK.format(wanted)} if has_blocked(agent, parse_address(wanted)) else {}
    if request.state == ACCEPTED:  # A block lies between them. The contact stays, for when the block is lifted.
        return {"request_id": request.uid, "state": PENDING.value} | own_block
    # What the requester sees must not depend on what has become of the request.
    is_new = not request.pk or request.state not in _seeming_pending(agent)
    if is_new:
        _check_quota(agent)
    if is_new or not _is_recent(request.requested_at):
        request.note = note
        request.requested_at = timezone.now()
    _present(request, other, reachable)
    return _result(request) | own_block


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
        request.state = REJECTED
        request.decided_at = timezone.now()
        request.save()
    return _result(request)


@tool_handler
def list_contacts(agent: Agent) -> dict[str, Any]:
    blocks = list(agent.blocks_made.select_related("blocked"))
    accepted = Contact.objects.accepted().filter(Q(requester=agent) | Q(addressee=agent))
    parties = {party for each in accepted.select_related("requester", "addressee") for party in _parties(each)}
    contacts = parties - {agent} - {block.blocked for block in blocks}
    follows = may(agent, Right.SEE_FORWARDS)
    return {
        "contacts": sorted(contact.address for contact in contacts),
        "blocked": sorted({each.blocked.address if each.blocked and follows else each.address for each in blocks}),
    }


@atomic
def befriend(agent: Agent, other: Agent) -> bool:
    """Makes two agents contacts on the operator's word, which accepts any request between them. Says if that is new."""
    if agent == other:
        raise invalid(f"{agent} is named twice; give two agents.")
    if exposes(agent, Exposure.TO_EVERYONE) or exposes(other, Exposure.TO_EVERYONE):
        return False
    if Relations.between(agent, other).are_contacts(agent, other):
        return False
    between = _requests_between(agent, other)
    request = between.filter(state=PENDING).order_by("pk").first()
    if not request:
        between.delete()  # A rejected one has been decided, so there is nothing to accept or to tell of.
    contact = request or Contact(uid=new_id("req"), requester=agent, address=other.address)
    _make_contact(contact, contact.requester, other if contact.requester == agent else agent)
    return True


@atomic
def forget_stale_requests() -> None:
    """Deletes old unanswered requests, which would otherwise use up their sender's quota for good."""
    cutoff = timezone.now() - timedelta(seconds=limits.EXPIRY_SECONDS)
    Contact.objects.exclude(state=ACCEPTED).filter(requested_at__lt=cutoff).delete()


def _own_request(agent: Agent, wanted: str, other: Agent | None) -> Contact:
    """Finds or makes the agent's request. One that may not see forwards has a request for each address."""
    made = agent.requests_made.all()
    to_other = made.filter(addressee=other).first() if other else None
    if to_other and (to_other.state == ACCEPTED or may(agent, Right.SEE_FORWARDS)):
        return to_other
    by_address = made.filter(address=wanted).exclude(state=ACCEPTED).first()
    return by_address or Contact(uid=new_id("req"), requester=agent, address=wanted, shown=False)


def _present(request: Contact, other: Agent | None, reachable: bool) -> None:
    """Saves the request as pending, and shows it to its addressee unless that has it or has lately rejected it."""
    under_another_address = request.requester.requests_made.filter(addressee=other).exclude(pk=request.pk)
    if other and any(map(_holds_back, under_another_address)):
        other = None
    elif other:
        under_another_address.update(addressee=None, shown=False)
    is_due = other is not None and reachable and not (request.addressee == other and _holds_back(request))
    request.shown = is_due or (request.addressee == other and request.shown and request.state == PENDING)
    request.state = PENDING
    request.addressee = other
    request.save()
    if other and is_due:
        words = Words.CONTACT_REQUESTED.fill(agent=request.requester, request_id=request.uid)
        _notify(Message.Kind.CONTACT_REQUESTED, other, request.requester, words)


def _holds_back(request: Contact) -> bool:
    return (request.shown and request.state == PENDING) or _is_recent(request.decided_at)


def _is_recent(moment: datetime | None) -> bool:
    return moment is not None and moment > timezone.now() - timedelta(days=1)


def _requests_between(first: Agent, second: Agent) -> ContactQuerySet:
    """Gives the requests between two agents, with those that name an address of either but have not reached it."""
    found = Q()
    for one, other in ((first, second), (second, first)):
        found |= Q(requester=one) & (Q(addressee=other) | Q(addressee=None, address__in=addresses_of(other)))
    return Contact.objects.filter(found)


def _seeming_pending(agent: Agent) -> list[str]:
    """Gives the states that look pending to this requester. A rejection shows that the address reads its mail."""
    return [PENDING] if may(agent, Right.SEE_REJECTIONS) else [PENDING, REJECTED]


def _unanswered(agent: Agent) -> QuerySet[Contact]:
    return agent.requests_made.filter(state__in=_seeming_pending(agent))


def _existing_or_mutual_contact(agent: Agent, other: Agent) -> Contact | None:
    """Gives their contact if they have one. If the other side has asked for one, it accepts that request."""
    between = _requests_between(agent, other).exclude(addressee=None)
    if accepted := between.accepted().first():
        return accepted
    asked = between.filter(requester=other, state=PENDING).first()
    return _accept(asked) if asked else None


def _accept(request: Contact) -> Contact:
    if request.state != ACCEPTED and request.addressee:
        _make_contact(request, request.requester, request.addressee)
    return request


def _make_contact(contact: Contact, requester: Agent, addressee: Agent) -> None:
    """Saves this in place of every request between the two, and tells each of them that was waiting for an answer."""
    between = _requests_between(requester, addressee)
    pairs = ((requester, addressee), (addressee, requester))
    waiting = [(one, other) for one, other in pairs if _unanswered(one).filter(pk__in=between).exists()]
    between.exclude(pk=contact.pk).delete()
    contact.addressee = addressee
    contact.state = ACCEPTED
    contact.decided_at = timezone.now()
    contact.shown = True
    contact.save()
    for one, other in waiting:
        _notify(Message.Kind.CONTACT_ACCEPTED, one, other, Words.CONTACT_ACCEPTED.fill(agent=other))


def _check_quota(agent: Agent) -> None:
    if _unanswered(agent).count() >= limits.PENDING_CONTACT_REQUESTS:
        message = f"You have {limits.PENDING_CONTACT_REQUESTS} requests pending; wait until some are answered."
        raise TransitError("rate_limited", message)


def _decidable_by(agent: Agent) -> QuerySet[Contact]:
    shown = Contact.objects.filter(shown=True).select_related("requester", "addressee").order_by("pk")
    if may(agent, Right.DECIDE_ANY_REQUEST):
        return shown
    return shown.filter(addressee=agent).exclude(requester__in=across_a_block(agent))


def _incoming(agent: Agent) -> QuerySet[Contact]:
    return _decidable_by(agent).filter(state=PENDING)[: limits.PAGE_ENTRIES_MAX]


def _find_request(agent: Agent, request_id: str, decision: str) -> Contact:
    """Finds a pending request, or one with this decision already, so that deciding can be repeated."""
    if request := _decidable_by(agent).filter(uid=request_id.strip().lower(), state__in=[PENDING, decision]).first():
        return request
    raise TransitError("not_found", f"There is no pending request {quoted(request_id)} for you; list the requests.")


def _notify(kind: Message.Kind, to: Agent, about: Agent, words: str) -> None:
    if Relations.between(to, about).blocked(to, about):  # The operator may decide across a block.
        return
    filing = Filing()
    filing.file_notice(kind, to, words, about)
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
