"""Works out what is to be pushed to an agent next.

The window counts only deliveries that wake. A quiet one goes when the next of those does, just ahead of it. To an
adapter that can keep quiet it also goes by itself, while fewer than a window's worth of any kind are unanswered.
"""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from mesh.ledger.agents.callers import Caller, find_callers
from mesh.ledger.db import fast_sql
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import kinds, lifecycle
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.notices import Words
from mesh.models import Agent, Delivery, Message, Room
from mesh.protocol import limits

_QUIET_AT_ONCE = 500  # A refill runs on the writer's thread, so it must stay short.


class Due(NamedTuple):
    """What one agent's lane is to do now."""

    deliveries: list[Delivery]  # Push these, in this order.
    unanswered: set[str]  # Of the ids in flight, these still await a receipt.
    last_seq: int  # This is where the inbox ended.
    is_caught_up: bool  # Nothing is left waiting.
    holds_quiet: bool  # Quiet deliveries are left waiting.
    has_more: bool  # Look again at once.
    next_at: datetime | None  # Look again at this time.
    reminders_wait: bool  # Look again when the agent is idle.

    @property
    def caught_up_to(self) -> int | None:
        return self.last_seq if self.is_caught_up else None


class _Waiting(NamedTuple):
    pk: int
    uid: str
    at: datetime
    kind: str
    room_pk: int | None
    wake: bool


def due_for(agent_pk: int, in_flight: Collection[str], busy: bool, keeps_quiet: bool = False) -> Due:
    """Fills the agent's window. A delivery that has been put off holds back those behind it, to keep their order."""
    # This is read first, so that a delivery which another process files meanwhile shows as a gap and is not skipped.
    [(last_seq,)] = fast_sql.values_list(Agent, ("last_seq",), id=[agent_pk])
    most = limits.DELIVERY_WINDOW + len(in_flight) + 1
    queue, is_whole = _queue(agent_pk, most)
    reminders = _waiting(_deliveries(agent_pk, "remind_at").order_by("remind_at"), "remind_at", most)

    now = timezone.now()
    unanswered = {each.uid: each.wake for each in queue + reminders if each.uid in in_flight and each.at <= now}
    window_room = max(0, limits.DELIVERY_WINDOW - sum(unanswered.values()))
    ready, queue_at = _ready(queue, unanswered, now)
    due_reminders, reminders_at = _ready([] if busy else reminders, unanswered, now)
    # What wakes may lie beyond the quiet deliveries that have been read.
    has_more = bool(ready) and not (is_whole or queue_at) and _more_can_wake(agent_pk, ready, window_room, now)
    chosen = ready if has_more else _up_to_last_waking(ready + due_reminders, window_room)
    if keeps_quiet:
        chosen = max(chosen, ready[: max(0, limits.DELIVERY_WINDOW - len(unanswered))], key=len)

    is_taken = unanswered.keys() | {each.uid for each in chosen}
    left = [each for each in queue if each.uid not in is_taken]
    # Quiet posts that stay where they are cost nothing, and one notice will do for them when their time comes.
    if (chosen or any(each.wake for each in left)) and _replace_backlogs(agent_pk, queue, is_whole, in_flight):
        return due_for(agent_pk, in_flight, busy, keeps_quiet)
    window_has_room = sum(each.wake for each in chosen) < window_room
    loaded = Delivery.objects.select_related("message__room").in_bulk([each.pk for each in chosen])
    return Due(
        deliveries=[loaded[each.pk] for each in chosen],
        unanswered=set(unanswered),
        last_seq=last_seq,
        is_caught_up=is_whole and not left and (window_has_room or not reminders),
        holds_quiet=has_more or not all(each.wake for each in left),
        has_more=has_more,
        next_at=min(filter(None, (queue_at, reminders_at)), default=None),
        reminders_wait=busy and bool(reminders),
    )


def still_queued(recipient: Caller, ids: list[str]) -> list[str]:
    """Says which of these messages the agent has yet to be shown. A same-host message must not overtake them."""
    if not (agent := find_callers([recipient]).get(recipient)):
        return []
    deliveries = agent.deliveries.filter(message__in=Message.objects.filter(uid__in=ids), state=Delivery.State.QUEUED)
    return list(deliveries.values_list("message__uid", flat=True))


def agents_with_work() -> set[int]:
    """Gives the pks of the agents with push for which a wake is due. The sweep uses it to find lost wake-ups."""
    now = timezone.now()
    reachable = Agent.objects.current().filter(push=True).values("pk")
    return {
        pk
        for due in (Q(due_at__lte=now, wake=True), Q(remind_at__lte=now))
        for pk in Delivery.objects.filter(due, agent__in=reachable).values_list("agent", flat=True).distinct()
        if pk
    }


def newest_quiet() -> dict[int, int]:
    """Gives the seq of the newest quiet delivery that waits for each agent with push, by the agent's pk."""
    reachable = Agent.objects.current().filter(push=True).values("pk")
    waiting = Delivery.objects.filter(due_at__isnull=False, wake=False, agent__in=reachable)
    return {pk: seq for pk, seq in waiting.values_list("agent").annotate(Max("seq")) if pk}


@atomic
def tell_of_missed_posts(agent: Agent) -> None:
    """Has an agent that returns get posts again, with a backlog notice for each room in which it was passed over."""
    passed_over = agent.memberships.exclude(missed_from=None)
    filing = Filing()
    for membership in passed_over.select_related("room"):
        room = membership.room
        call = f'read_room(room="{room}", after={(membership.missed_from or 1) - 1})'
        body = Words.MISSED_POSTS.fill(room=room, call=call)
        filing.file_notice(Message.Kind.ROOM_BACKLOG, agent, body, room=room, wake=not membership.missed_only_quiet)
    passed_over.update(missed_from=None)
    filing.save()


def _deliveries(agent_pk: int, time_field: str) -> QuerySet[Delivery]:
    return Delivery.objects.filter(agent=agent_pk, **{f"{time_field}__isnull": False})


def _waiting(deliveries: QuerySet[Delivery], time_field: str, most: int) -> list[_Waiting]:
    columns = deliveries.values_list("pk", "message__uid", time_field, "message__kind", "message__room", "wake")
    return [_Waiting(*row) for row in columns[:most]]


def _queue(agent_pk: int, most: int) -> tuple[list[_Waiting], bool]:
    """Gives the first deliveries that await their injection, in the order for pushing, and whether those are all."""
    in_order = _deliveries(agent_pk, "due_at").order_by("seq")
    queue = _waiting(in_order, "due_at", most)
    if len(queue) == most and not all(each.wake for each in queue):
        most += _QUIET_AT_ONCE
        queue = _waiting(in_order, "due_at", most)
    # A backlog notice is numbered last, but a quiet one must not stay behind the message that releases it.
    queue.sort(key=lambda each: each.wake or not kinds.BEHAVIOURS[each.kind].closes_backlog)
    return queue, len(queue) < most


def _ready(
    waiting: list[_Waiting], unanswered: Collection[str], now: datetime
) -> tuple[list[_Waiting], datetime | None]:
    """Gives those that are yet to be pushed, up to the first that has been put off, and that one's time."""
    ready: list[_Waiting] = []
    for each in waiting:
        if each.at > now:
            return ready, each.at
        if each.uid not in unanswered:
            ready.append(each)
    return ready, None


def _up_to_last_waking(ready: list[_Waiting], window_room: int) -> list[_Waiting]:
    places = [place for place, each in enumerate(ready) if each.wake][:window_room]
    return ready[: places[-1] + 1] if places else []


def _more_can_wake(agent_pk: int, ready: list[_Waiting], window_room: int, now: datetime) -> bool:
    """Says whether the window has room for a delivery that wakes, and is due behind all of these."""
    if sum(each.wake for each in ready) >= window_room:
        return False
    last = Delivery.objects.filter(pk=ready[-1].pk).values("seq")
    behind = Q(seq__gt=last[:1], due_at__lte=now, wake=True)
    return Delivery.objects.filter(behind, agent=agent_pk).exists()


def _replace_backlogs(agent_pk: int, queue: list[_Waiting], is_whole: bool, in_flight: Collection[str]) -> bool:
    """Replaces each room's backlog with a notice, and says whether there was any."""
    posts = Counter(each.room_pk for each in queue if each.kind in kinds.JOINS_BACKLOG and each.uid not in in_flight)
    replaced = False
    for room_pk, count in posts.items():
        if room_pk and (count > limits.ROOM_BACKLOG_POSTS or not is_whole):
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
    wake = posts.filter(wake=True).exists()
    lifecycle.mark_backlogged(posts)
    room = Room.objects.get(pk=room_pk)
    if Room.objects.filter(name=room.name, pk__gt=room.pk).exists():  # The name leads to a later room.
        call = f"read_inbox(after={min(seq or 1 for _, seq in numbers) - 1})"
    else:
        call = f'read_room(room="{room}", after={min(room_seq or 1 for room_seq, _ in numbers) - 1})'
    body = Words.BACKLOG.fill(count=len(numbers), room=room, call=call)
    filing = Filing()
    filing.file_notice(Message.Kind.ROOM_BACKLOG, Agent.objects.get(pk=agent_pk), body, room=room, wake=wake)
    filing.save()
    return True
