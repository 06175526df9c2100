"""What is to be pushed to an agent next."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from mesh.ledger.agents.callers import Caller, find_callers
from mesh.ledger.db import fast_sql
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery.filing import Filing
from mesh.models import Agent, Delivery, Message, Room
from mesh.protocol import limits


class Due(NamedTuple):
    deliveries: list[Delivery]  # to push now, in this order
    unanswered: set[str]  # of those in flight, the ids that still await a receipt
    caught_up_to: int | None  # the inbox's last seq, if nothing is left waiting
    next_at: datetime | None  # when to look again
    reminders_wait: bool  # for the agent to be idle


class _Waiting(NamedTuple):
    key: int
    uid: str
    at: datetime
    kind: str
    room: int | None


def due_for(agent_key: int, in_flight: Collection[str], busy: bool) -> Due:
    """Fills the agent's window. An entry that has been put off holds back those behind it, to keep their order."""
    # Read first: an entry that another process files meanwhile then shows as a gap, rather than being skipped.
    [(last_seq,)] = fast_sql.values_list(Agent, ("last_seq",), id=[agent_key])
    most = limits.DELIVERY_WINDOW + len(in_flight) + 1
    queue = _waiting(agent_key, "due_at", "seq", most)
    if _replace_room_backlogs(agent_key, queue, in_flight):
        return due_for(agent_key, in_flight, busy)
    reminders = _waiting(agent_key, "remind_at", "remind_at", most)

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
                chosen.append(each.key)

    caught_up = len(queue) < most and all(each.key in chosen or each.uid in unanswered for each in queue)
    caught_up &= len(chosen) + len(unanswered) < limits.DELIVERY_WINDOW or not reminders
    loaded = Delivery.objects.select_related("message__room").in_bulk(chosen)
    return Due(
        deliveries=[loaded[key] for key in chosen],
        unanswered=unanswered,
        caught_up_to=last_seq if caught_up else None,
        next_at=min(later, default=None),
        reminders_wait=busy and bool(reminders),
    )


def still_queued(recipient: Caller, ids: list[str]) -> list[str]:
    """Which of these messages the agent has yet to be shown. A same-host message must not overtake them."""
    agent = find_callers([recipient]).get(recipient)
    messages = dict(fast_sql.values_list(Message, ("id", "uid"), uid=ids))
    entries = fast_sql.values_list(
        Delivery, ("message_id", "state"), message_id=messages, agent_id=[agent.pk] if agent else []
    )
    return [messages[key] for key, state in entries if state == Delivery.State.QUEUED]


def agents_with_work() -> set[int]:
    """The agents with push for which something is due: the sweep behind the wake-ups."""
    now = timezone.now()
    reachable = Agent.objects.filter(push=True, retired_at=None).values("pk")
    return {
        key
        for due in (Q(due_at__lte=now), Q(remind_at__lte=now))
        for key in Delivery.objects.filter(due, agent__in=reachable).values_list("agent", flat=True).distinct()
        if key
    }


def _waiting(agent_key: int, time_field: str, order: str, most: int) -> list[_Waiting]:
    waiting = Delivery.objects.filter(agent=agent_key, **{f"{time_field}__isnull": False}).order_by(order)
    columns = waiting.values_list("pk", "message__uid", time_field, "message__kind", "message__room")
    return [_Waiting(*row) for row in columns[:most]]


def _replace_room_backlogs(agent_key: int, queue: list[_Waiting], in_flight: Collection[str]) -> bool:
    rooms = Counter(each.room for each in queue if each.kind == Message.Kind.ROOM and each.uid not in in_flight)
    whole_queue_seen = len(queue) <= limits.DELIVERY_WINDOW + len(in_flight)
    suspects = [room for room, posts in rooms.items() if posts > limits.ROOM_BACKLOG_POSTS or not whole_queue_seen]
    return any([_replace_backlog(agent_key, room, in_flight) for room in suspects if room])  # noqa: C419


@atomic
def _replace_backlog(agent_key: int, room_key: int, in_flight: Collection[str]) -> bool:
    """Every push costs a model turn, so one notice stands in for many waiting posts."""
    posts = Delivery.objects.filter(
        agent=agent_key, due_at__isnull=False, message__kind=Message.Kind.ROOM, message__room=room_key
    ).exclude(message__uid__in=in_flight)
    numbers = list(posts.values_list("message__room_seq", flat=True))
    if len(numbers) <= limits.ROOM_BACKLOG_POSTS:
        return False
    posts.update(due_at=None)
    room, first = Room.objects.get(pk=room_key), min(number or 1 for number in numbers)
    body = f'{len(numbers)} posts are waiting in {room}. Read them with read_room(room="{room}", after={first - 1}).'
    filing = Filing()
    filing.add_notice(Message.Kind.ROOM_BACKLOG, Agent.objects.get(pk=agent_key), body, room=room)
    filing.save()
    return True
