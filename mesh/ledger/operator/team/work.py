"""Shows requests to the operator, each with those that were made for its sake, and cancels them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce, Left

from mesh.ledger.agents.callers import OPERATOR_CALLER
from mesh.ledger.agents.lookup import operator
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import lifecycle
from mesh.ledger.delivery.stalls import Stall, with_shown_at
from mesh.ledger.messaging import following, inbox, sending
from mesh.models import Agent, Attempt, Message, Request
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import parse_id

PAGE = 50
STALLED = "stalled"  # These are among the open ones.
VIEWS = (Request.State.OPEN.value, STALLED, *Request.State.values[1:])
_BENEATH = 200  # A page shows at most this many besides its own.
_PREVIEWED_CODE_POINTS = 200
_LATEST_EVENTS = 100

_DESCENDANTS = """
WITH RECURSIVE beneath(id) AS (
    SELECT id FROM mesh_request WHERE parent_id IN ({})
    UNION SELECT r.id FROM beneath JOIN mesh_request r ON r.parent_id = beneath.id
) SELECT id FROM beneath LIMIT %s
"""


class Line(NamedTuple):
    request: Request  # It is as `described` gives it.
    depth: int
    stall: Stall | None


class Page(NamedTuple):
    lines: list[Line]
    before: int | None = None  # This is the cursor of the next page, if there is one.
    is_cut: bool = False  # More stand beneath these than a page shows.


class Event(NamedTuple):
    at: datetime
    name: str
    detail: str = ""


def browse(view: str, stalled: Mapping[int, Stall], agent: Agent | None = None, before: int | None = None) -> Page:
    """Gives the newest requests of one of the `VIEWS`. With an agent, only those that it asked or was asked."""
    found = Request.objects.filter(state=Request.State.OPEN if view == STALLED else view)
    if before:
        found = found.filter(pk__lt=before)
    # Each side has an index of its own, which the database would not use for both at once.
    sides = [found.filter(asker=agent), found.filter(recipient=agent)] if agent else [found]
    most = None if view == STALLED else PAGE + 1
    pks = {pk for side in sides for pk in side.order_by("-pk").values_list("pk", flat=True)[:most]}
    newest = sorted(pks & stalled.keys() if view == STALLED else pks, reverse=True)
    return with_descendants(newest[:PAGE], stalled)._replace(before=newest[PAGE - 1] if len(newest) > PAGE else None)


def with_descendants(pks: Collection[int], stalled: Mapping[int, Stall]) -> Page:
    """Gives these requests, the newest first, each followed by those that were made for its sake, in their order."""
    if not pks:
        return Page([])
    statement = _DESCENDANTS.format(", ".join(["%s"] * len(pks)))
    beneath = [each.pk for each in Request.objects.raw(statement, [*pks, _BENEATH + 1])]
    loaded = described(Request.objects.all()).in_bulk([*pks, *beneath[:_BENEATH]])
    children = defaultdict(list)
    for pk in sorted(loaded, reverse=True):
        children[loaded[pk].parent_id].append(pk)
    to_visit = [(pk, 0) for pk in sorted(loaded) if loaded[pk].parent_id not in loaded]
    lines = []
    while to_visit:
        pk, depth = to_visit.pop()
        lines.append(Line(loaded[pk], depth, stalled.get(pk)))
        to_visit += [(child, depth + 1) for child in children[pk]]
    return Page(lines, is_cut=len(beneath) > _BENEATH)


def described(requests: QuerySet[Request]) -> QuerySet[Request]:
    """Adds the parties, when it was shown, and the first words of the request, its answer and its parent."""
    with_parties = requests.select_related("message", "asker", "recipient").defer("message__body")
    return with_shown_at(with_parties).annotate(
        words=Left("message__body", _PREVIEWED_CODE_POINTS),
        answer_words=Left("answer__body", _PREVIEWED_CODE_POINTS),
        parent_words=Left("parent__message__body", _PREVIEWED_CODE_POINTS),
    )


def with_open_requests(agents: QuerySet[Agent]) -> QuerySet[Agent]:
    """Adds how many open requests each agent `owes` an answer to, and how many answers it `awaits`."""

    def count(side: str) -> Coalesce:
        own = Request.objects.open().filter(**{side: OuterRef("pk")})
        return Coalesce(Subquery(own.values(side).annotate(count=Count("pk")).values("count")), 0)

    return agents.annotate(owes=count("recipient"), awaits=count("asker"))


def count_open(stalled: Mapping[int, Stall], agent: Agent | None = None) -> dict[str, int]:
    """Counts the open requests and the stalled ones among them. The closed ones only ever grow, and are not counted."""
    found = Request.objects.open().filter(Q(asker=agent) | Q(recipient=agent) if agent else Q())
    pks = set(found.values_list("pk", flat=True))
    return {Request.State.OPEN.value: len(pks), STALLED: len(pks & stalled.keys())}


def timeline(request: Request) -> list[Event]:
    message = request.message
    deliveries = list(message.deliveries.all())
    actions = Attempt.objects.filter(delivery__in=deliveries, kind=Attempt.Kind.ACTION).order_by("-pk")
    events = [
        Event(message.created_at, "asked", f"by {message.from_address}"),
        *(Event(each.injected_at, "shown", f"to {message.to_address}") for each in deliveries if each.injected_at),
        *(Event(each.at, each.detail, f"by {each.actor}") for each in actions[:_LATEST_EVENTS]),
        *_events_in_replies(request),
    ]
    if request.reminded_at:
        events.append(Event(request.reminded_at, "reminded"))
    # An operator's cancellation is among the actions, with their name.
    if request.closed_at and all(event.name != request.state for event in events):
        events.append(Event(request.closed_at, request.state))
    return sorted(events, key=lambda event: event.at)


@atomic
def cancel(id: str, actor: str) -> Request:
    uid = parse_id(id)
    if not (request := Request.objects.filter(message__uid=uid).select_related("message").first()):
        raise TransitError("not_found", f"There is no request {uid}; see `transit request list`.")
    if request.state != Request.State.OPEN:
        raise TransitError(
            "conflict", f"The request {uid} is already {request.state}; only an open one can be cancelled."
        )
    lifecycle.record_action(list(request.message.deliveries.all()), "cancelled", actor)
    following.call_off(request.message, "the operator has called it off", by=operator())
    request.refresh_from_db()
    return request


@atomic
def answer(request: Request, body: str) -> None:
    """Answers a request to the operator, which closes its entry too."""
    id = request.message.uid
    arguments = {"to": request.asker.address, "message": body, "reply_to": id}
    sending.send(sending.Outgoing.from_arguments(OPERATOR_CALLER, arguments))
    inbox.mark_handled(operator(), id)


def _events_in_replies(request: Request) -> Iterable[Event]:
    by_recipient = Q(sender=request.recipient_id) | Q(sender__merged_into=request.recipient_id)
    notes = Q(kind=Message.Kind.DM, final=False) & by_recipient
    replies = Message.objects.filter(notes | Q(kind=Message.Kind.REQUEST_STALLED), reply_to=request.message.uid)
    for at, reason in replies.order_by("-pk").values_list("created_at", "reason")[:_LATEST_EVENTS]:
        if reason == "deadline":
            yield Event(at, Request.State.EXPIRED)
        else:
            yield Event(at, STALLED, reason) if reason else Event(at, "progress note")
