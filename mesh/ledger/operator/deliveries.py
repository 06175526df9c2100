"""Shows deliveries to the operator, and requeues, cancels or dismisses them."""

from typing import Any

from django.db.models import Q, QuerySet

from mesh.ledger.agents.lookup import operator, resolve
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import dead_letters, lifecycle, requests
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.delivery.rendering import render_envelope
from mesh.ledger.integrations import outbound
from mesh.ledger.messaging import refiling
from mesh.ledger.operator import alerts
from mesh.ledger.operator.explain import explain, posts_of, settlement_of, timeline
from mesh.models import Agent, Delivery, Message, OutboundPost
from mesh.protocol.adapters.connectors import PostKind
from mesh.protocol.addresses import OPERATOR, parse_address
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import parse_id, timestamp


def list_deliveries(to: str | None = None, state: str | None = None, limit: int = 100) -> list[dict[str, Any]]:
    """Lists deliveries, newest first. A limit of 0 gives all."""
    found = _addressed_to(to).order_by("-pk").defer("message__body")
    if state:
        found = found.filter(state=state)
    return [summary(delivery) for delivery in found[: limit or None].iterator()]


def find_deliveries(id: str, to: str | None = None, pk: int | None = None) -> list[Delivery]:
    uid = parse_id(id)
    found = _addressed_to(to).filter(message__uid=uid).order_by("pk")
    if pk is not None:
        found = found.filter(pk=pk)
    if found:
        return list(found)
    whose = f" to {parse_address(to)}" if to else ""
    raise TransitError("not_found", f"There is no delivery {uid}{whose}; see `transit delivery list`.")


def show(id: str, to: str | None = None) -> list[dict[str, Any]]:
    """Gives the details of a message's deliveries. A post that nobody was told of has none, and stands for itself."""
    post = Message.objects.filter(uid=parse_id(id), room_seq__isnull=False, deliveries=None).first()
    if post and (not to or str(parse_address(to)) == post.to_address):
        return [details(lifecycle.new_posted(post))]
    return [details(delivery) for delivery in find_deliveries(id, to)]


def summary(delivery: Delivery) -> dict[str, Any]:
    message = delivery.message
    return {
        "id": message.uid,
        "from": message.from_address,
        "to": delivery.recipient,
        "kind": message.kind,
        "state": delivery.state,
        "seq": delivery.seq,
        "reason": delivery.reason or None,
        "ts": timestamp(message.sent_at),
    }


def details(delivery: Delivery) -> dict[str, Any]:
    posts = posts_of(delivery)
    return summary(delivery) | {
        "attempts": delivery.attempts,
        "quiet": not delivery.wake,
        "dismissed": delivery.dismissed_at is not None,
        "explanation": explain(delivery),
        "post": next((post.outcome for post in posts if post.kind == PostKind.REPLY), None),
        "posts": [_described(post) for post in posts],
        "envelope": last_envelope(delivery),
        "timeline": timeline(delivery),
    }


def last_envelope(delivery: Delivery) -> str:
    """Gives the envelope as it was last injected, or will first be."""
    return render_envelope(delivery, max(delivery.injections - 1, 0))


@atomic
def requeue(deliveries: list[Delivery], actor: str) -> list[Delivery]:
    """Delivers again what is dead or was put off. Of a message's several deliveries, the dead ones if there are any.

    It leaves out those that cannot be requeued, and raises the reason if that is all of them.
    """
    deliveries = _fresh(deliveries)
    if not deliveries[0].message.to_address.startswith("#"):
        deliveries = deliveries[-1:]  # Each earlier one went to a former holder of the address.
    dead = [delivery for delivery in deliveries if delivery.state == Delivery.State.DEAD]
    requeued: list[Delivery] = []
    obstacles: list[TransitError] = []
    for delivery in dead or deliveries:
        if obstacle := why_not_requeue(delivery):
            obstacles.append(obstacle)
        else:
            requeued += _requeue(delivery, actor)
    if not requeued:
        raise obstacles[-1]
    lifecycle.record_action(requeued, "requeued", actor)
    dead_letters.take_back_notice(requeued[0].message)
    return requeued


def why_not_requeue(delivery: Delivery) -> TransitError | None:
    """Gives the error with which a requeue would fail. A dead letter is judged as a new send would be."""
    message = delivery.message
    if message.body is None or settlement_of(delivery):
        why = "its body has been erased" if message.body is None else "it is settled"
        return TransitError("conflict", f"{message} cannot be delivered again, because {why}.")
    try:
        if not delivery.agent or delivery.agent.retired_at:
            refiling.destination_of(delivery)
        elif delivery.state == Delivery.State.DEAD:
            refiling.check_reaches(message, delivery.agent)
    except TransitError as error:
        return error
    return None


def can_be_dismissed(delivery: Delivery) -> bool:
    if delivery.state == Delivery.State.DEAD:
        return not delivery.dismissed_at
    has_troubled_post = any(post.is_troubled and not post.dismissed_at for post in posts_of(delivery))
    return has_troubled_post or alerts.long_open.holds_for(delivery)


@atomic
def dismiss(deliveries: list[Delivery], actor: str) -> list[Delivery]:
    """Takes dead letters, troubled posts and what has long been open off the list of what needs attention."""
    deliveries = _fresh(deliveries)
    first = deliveries[0]
    dead = [delivery for delivery in deliveries if delivery.state == Delivery.State.DEAD]
    long_open = _fresh(list(alerts.long_open.all_rows().filter(pk__in=[delivery.pk for delivery in deliveries])))
    others = [delivery for delivery in deliveries if delivery not in dead]
    has_troubled_post = any(post.is_troubled for delivery in others for post in posts_of(delivery))
    if not (dead or long_open or has_troubled_post):
        only = "only a dead letter, an uncertain or failed post, or what has been open for an hour can be dismissed"
        raise TransitError("conflict", f"{first.message} is {first.state}; {only}.")
    lifecycle.record_action(
        [delivery for delivery in long_open if alerts.long_open.dismiss(delivery)], "dismissed", actor
    )
    lifecycle.record_action([delivery for delivery in dead if not delivery.dismissed_at], "dismissed", actor)
    lifecycle.mark_dismissed(Delivery.objects.filter(pk__in=[delivery.pk for delivery in dead]))
    return _fresh(dead) + (outbound.dismiss(others, actor) if has_troubled_post else long_open)


def is_unread(delivery: Delivery) -> bool:
    return delivery.open and delivery.recipient == OPERATOR


@atomic
def mark_read(deliveries: list[Delivery], actor: str) -> list[Delivery]:
    """Closes the operator's own entry, of whatever kind. Other recipients keep theirs, so it settles nothing."""
    own = [delivery for delivery in _fresh(deliveries) if delivery.recipient == OPERATOR]
    if not own:
        raise TransitError("conflict", f"{deliveries[0].message} is not for the operator; give the id of one that is.")
    unread = list(filter(is_unread, own))
    lifecycle.record_action(unread, "marked as read", actor)
    lifecycle.mark_handled(Delivery.objects.filter(pk__in=[delivery.pk for delivery in unread]))
    return _fresh(own)


@atomic
def cancel(deliveries: list[Delivery], actor: str) -> list[Delivery]:
    still_open = [delivery for delivery in _fresh(deliveries) if delivery.open]
    if not still_open:
        first = deliveries[0]
        raise TransitError("conflict", f"{first.message} is already {first.state}; only an open one can be cancelled.")
    lifecycle.record_action(still_open, "cancelled", actor)
    dead_letters.give_up(Delivery.objects.filter(pk__in=[delivery.pk for delivery in still_open]), Reason.CANCELLED)
    return _fresh(still_open)


def _described(post: OutboundPost) -> dict[str, Any]:
    return {
        "id": post.uid,
        "kind": post.kind,
        "outcome": post.outcome,
        "error": post.error or None,
        "dismissed": post.dismissed_at is not None,
    }


def _addressed_to(typed: str | None) -> QuerySet[Delivery]:
    deliveries = Delivery.objects.select_related("message", "agent")
    if not typed:
        return deliveries
    address = parse_address(typed)
    if address.is_room:
        return deliveries.filter(message__to_address=str(address))
    agent = resolve(operator(), address)
    agents = Agent.objects.filter(Q(pk=agent.pk) | Q(merged_into=agent) if agent else Q(address=str(address)))
    astray = Delivery.objects.filter(agent=None, message__to_address=str(address))
    return deliveries.filter(Q(agent__in=list(agents)) | Q(pk__in=list(astray.values_list("pk", flat=True))))


def _fresh(deliveries: list[Delivery]) -> list[Delivery]:
    return list(_addressed_to(None).filter(pk__in=[delivery.pk for delivery in deliveries]).order_by("pk"))


def _requeue(delivery: Delivery, actor: str) -> list[Delivery]:
    if delivery.agent and not delivery.agent.retired_at:
        lifecycle.requeue(delivery)
        refiling.name_sender_afresh(delivery.message)
        if delivery.message.kind == Message.Kind.DM:
            requests.note_filed([(delivery.message, delivery.agent)])
        return [delivery]
    if not delivery.agent:  # Its timeline goes on in the delivery that takes its place.
        lifecycle.record_ending(delivery)
    made = refiling.refile(delivery)
    if delivery.agent:  # The dead letter stays in the former agent's inbox, as a record.
        lifecycle.record_action([delivery], f"requeued for {made[0].recipient}", actor)
        lifecycle.mark_dismissed(Delivery.objects.filter(pk=delivery.pk))
    return made
