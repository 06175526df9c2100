"""Works out what is to be pushed to an agent next."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from mesh.ledger.agents.callers import Caller, find_callers
from mesh.ledger.db import fast_sql
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import kinds, lifecycle
from mesh.ledger.delivery.filing import Filing
from mesh.models import Agent, Delivery, Message, Room
from mesh.protocol import limits


class Due(NamedTuple):
    """What one agent's lane is to do now."""

    deliveries: list[Delivery]  # Push these, in this order.
    unanswered: set[str]  # Of the ids in flight, these still await a receipt.
    caught_up_to: int | None  # This is the inbox's last seq, if nothing is left waiting.
    next_at: datetime | None  # Look again at this time.
    reminders_wait: bool  # Look again when the agent is idle.


class _Waiting(NamedTuple):
    pk: int
    uid: str
    at: datetime
    kind: str
    room_pk: int | None


def due_for(agent_pk: int, in_flight: Collection[str], busy: bool) -> Due:
    """Fills the agent's window. A delivery that has been put off holds back those behind it, to keep their order."""
    # This is read first, so that a delivery which another process files meanwhile shows as a gap and is not skipped.
    [(last_seq,)] = fast_sql.values_list(Agent, ("last_seq",), id=[agent_pk])
    most = limits.DELIVERY_WINDOW + len(in_flight) + 1
    queue = _waiting(agent_pk, "due_at", "seq", most)
    if _replace_backlogs(agent_pk, queue, in_flight):
        return due_for(agent_pk, in_flight, busy)
    reminders = _waiting(agent_pk, "remind_at", "remind_at", most)

    now = timezone.now()
    unanswered = {each.uid for each in queue + reminders if each.uid in in_flight and each.at <= now}
    chosen: list[int] = []
    later: list[datetime] = []
    for waiting in (queue, [] if busy else reminders):
        for each in waiting:
            if each.at > now:
                later.append(each.at)
                break
            if each.uid not in unanswered and len(chosen) + len(unanswered) < limits.DELIVERY_WINDOW:
                chosen.append(each.pk)

    queue_is_pushed = len(queue) < most and all(each.pk in chosen or each.uid in unanswered for each in queue)
    window_has_room = len(chosen) + len(unanswered) < limits.DELIVERY_WINDOW
    caught_up = queue_is_pushed and (window_has_room or not reminders)
    loaded = Delivery.objects.select_related("message__room").in_bulk(chosen)
    return Due(
        deliveries=[loaded[pk] for pk in chosen],
        unanswered=unanswered,
        caught_up_to=last_seq if caught_up else None,
        next_at=min(later, default=None),
        reminders_wait=busy and bool(reminders),
    )


def still_queued(recipient: Caller, ids: list[str]) -> list[str]:
    """Says which of these messages the agent has yet to be shown. A same-host message must not overtake them."""
    if not (agent := find_callers([recipient]).get(recipient)):
        return []
    deliveries = agent.deliveries.filter(message__in=Message.objects.filter(uid__in=ids), state=Delivery.State.QUEUED)
    return list(deliveries.values_list("message__uid", flat=True))


def agents_with_work() -> set[int]:
    """Gives the pks of the agents with push for which something is due. The sweep uses it to find lost wake-ups."""
    now = timezone.now()
    reachable = Agent.objects.current().filter(push=True).values("pk")
    return {
        pk
        for due in (Q(due_at__lte=now), Q(remind_at__lte=now))
        for pk in Delivery.objects.filter(due, agent__in=reachable).values_list("agent", flat=True).distinct()
        if pk
    }


@atomic
def tell_of_missed_posts(agent: Agent) -> None:
    """Has an agent that returns get posts again, with a backlog notice for each room in which it was passed over."""
    passed_over = agent.memberships.exclude(missed_from=None)
    filing = Filing()
    for room, first in [(each.room, each.missed_from or 1) for each in passed_over.select_related("room")]:
        call = f'read_room(room="{room}", after={first - 1})'
        body = f"Posts are waiting in {room}. Read them with {call}."
        filing.file_notice(Message.Kind.ROOM_BACKLOG, agent, body, room=room)
    passed_over.update(missed_from=None)
    filing.save()


def _waiting(agent_pk: int, time_field: str, order: str, most: int) -> list[_Waiting]:
    waiting = Delivery.objects.filter(agent=agent_pk, **{f"{time_field}__isnull": False}).order_by(order)
    columns = waiting.values_list("pk", "message__uid", time_field, "message__kind", "message__room")
    return [_Waiting(*row) for row in columns[:most]]


def _replace_backlogs(agent_pk: int, queue: list[_Waiting], in_flight: Collection[str]) -> bool:
    """Replaces each room's backlog with a notice, and says whether there was any."""
    posts = Counter(each.room_pk for each in queue if each.kind in kinds.JOINS_BACKLOG and each.uid not in in_flight)
    whole_queue_seen = len(queue) <= limits.DELIVERY_WINDOW + len(in_flight)
    replaced = False
    for room_pk, count in posts.items():
        if room_pk and (count > limits.ROOM_BACKLOG_POSTS or not whole_queue_seen):
            replaced |= _replace_backlog(agent_pk, room_pk, in_flight)
    return replaced


@atomic
def _replace_backlog(agent_pk: int, room_pk: int, in_flight: Collection[str]) -> bool:
    """Files one notice in place of a room's waiting posts, if they are many, because every push costs a model turn."""
    posts = Delivery.objects.filter(
        agent=agent_pk, due_at__isnull=False, message__kind__in=kinds.JOINS_BACKLOG, message__room=room_pk
    ).exclude(message__uid__in=in_flight)
    numbers = list(posts.values_list("message__room_seq", "seq"))
    if len(numbers) <= limits.ROOM_BACKLOG_POSTS:
        return False
    lifecycle.mark_backlogged(posts)
    room = Room.objects.get(pk=room_pk)
    if Room.objects.filter(name=room.name, pk__gt=room.pk).exists():  # The name leads to a later room.
        call = f"read_inbox(after={min(seq or 1 for _, seq in numbers) - 1})"
    else:
        call = f'read_room(room="{room}", after={min(room_seq or 1 for room_seq, _ in numbers) - 1})'
    body = f"{len(numbers)} posts are waiting in {room}. Read them with {call}."
    filing = Filing()
    filing.file_notice(Message.Kind.ROOM_BACKLOG, Agent.objects.get(pk=agent_pk), body, room=room)
    filing.save()
    return True
