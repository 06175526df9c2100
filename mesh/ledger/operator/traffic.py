"""Sums up traffic, latency and wakes after the fact, so that sending pays nothing for them.

Rows commit in the order of their pks, so a cursor misses none. A background task moves it on and stores the sums;
a reader adds one batch of what lies beyond it, and so is up to date without writing.
"""

import math
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q

from mesh.ledger.db.transactions import atomic
from mesh.models import Attempt, AwaitedInjection, Delivery, Message, TrafficCursor, TrafficSlot

BATCH = 5000
_STEPS_PER_DOUBLING = 8  # With this many steps in the latency histogram, a percentile is exact to within 5%.
_MINUTE = 60


class Period(NamedTuple):
    slot_seconds: int
    slots: int

    def starts(self) -> range:
        """Gives the start of each slot, the running one last."""
        latest = int(time.time()) // self.slot_seconds * self.slot_seconds
        return range(latest - (self.slots - 1) * self.slot_seconds, latest + 1, self.slot_seconds)


PERIODS = {"hour": Period(_MINUTE, 60), "day": Period(30 * _MINUTE, 48), "week": Period(240 * _MINUTE, 42)}


class Tally:
    """Holds counts that can be added up. They are counted by text, as they are stored as JSON."""

    def __init__(self, stored: dict[str, dict[str, int]] | None = None) -> None:
        stored = stored or {}
        self.messages = Counter(stored.get("messages"))  # These are counted by kind.
        self.latencies = Counter(stored.get("latencies"))  # These are counted by step of the histogram.
        self.wakes = Counter(stored.get("wakes"))  # These are counted by agent.
        self.sums = Counter(stored.get("sums"))

    def add(self, other: "Tally") -> "Tally":
        for name, counter in vars(self).items():
            counter.update(getattr(other, name))
        return self

    def count_injection(self, agent_pk: int | None, seconds: float) -> None:
        milliseconds = max(seconds * 1000, 0)
        self.latencies[str(math.ceil(math.log2(max(milliseconds, 1)) * _STEPS_PER_DOUBLING))] += 1
        self.sums["latency_microseconds"] += round(milliseconds * 1000)
        self.wakes[str(agent_pk)] += 1

    def percentile(self, share: float) -> float | None:
        """Gives a percentile of the latencies, in milliseconds."""
        left = share * self.latencies.total()
        for step in sorted(self.latencies, key=int):
            if (left := left - self.latencies[step]) <= 0:
                return 2 ** (max(int(step) - 0.5, 0) / _STEPS_PER_DOUBLING)
        return None

    def injected_within(self, milliseconds: int) -> int:
        """Counts the injections that took at most this long. It is exact for a power of two."""
        last_step = math.log2(milliseconds) * _STEPS_PER_DOUBLING
        return sum(count for step, count in self.latencies.items() if int(step) <= last_step)


class Traffic(NamedTuple):
    slots: dict[int, Tally]  # Each is under its start.
    ever: Tally
    behind: bool  # More has happened than a reader adds by itself.

    @property
    def total(self) -> Tally:
        total = Tally()
        for tally in self.slots.values():
            total.add(tally)
        return total


def read_traffic(period: Period = PERIODS["hour"]) -> Traffic:
    starts = period.starts()
    while True:
        news = _read_news()
        stored = TrafficSlot.objects.filter(seconds=period.slot_seconds, start__gte=starts[0])
        counts = dict(stored.values_list("start", "counts"))
        if _cursor().revision == news.cursor.revision:  # Otherwise something would count twice, or not at all.
            break
    fresh = news.by_slot(period)
    slots = {start: Tally(counts.get(start)).add(fresh[start]) for start in starts}
    return Traffic(slots, news.ever(), news.more)


def roll_up_some() -> bool:
    """Stores the sums of one batch, and says whether there may be more. Only the storing holds up other writers."""
    news = _read_news()
    if news.minutes or news.no_longer_awaited or news.more:
        _store(news)
    return news.more


@dataclass
class _News:
    cursor: TrafficCursor  # It has been moved past this news, but not yet saved.
    minutes: defaultdict[int, Tally] = field(default_factory=lambda: defaultdict(Tally))
    awaited: list[int] = field(default_factory=list)
    no_longer_awaited: list[int] = field(default_factory=list)
    more: bool = False

    def at(self, moment: datetime) -> Tally:
        return self.minutes[int(moment.timestamp()) // _MINUTE * _MINUTE]

    def by_slot(self, period: Period) -> defaultdict[int, Tally]:
        slots: defaultdict[int, Tally] = defaultdict(Tally)
        earliest = period.starts()[0]
        for minute, tally in self.minutes.items():
            if minute >= earliest:
                slots[minute // period.slot_seconds * period.slot_seconds].add(tally)
        return slots

    def ever(self) -> Tally:
        total = Tally(self.cursor.counts)
        for tally in self.minutes.values():
            total.add(tally)
        total.wakes.clear()  # They would grow with every agent that there has ever been.
        return total


def _cursor() -> TrafficCursor:
    return TrafficCursor.objects.first() or TrafficCursor(pk=1)


def _read_news() -> _News:
    news = _News(_cursor())
    news.more = (
        max(count(news) for count in (_count_messages, _count_awaited, _count_deliveries, _count_reminders)) == BATCH
    )
    return news


def _count_messages(news: _News) -> int:
    found = Message.objects.filter(pk__gt=news.cursor.message).order_by("pk").values_list("pk", "kind", "created_at")
    for pk, kind, created_at in (batch := found[:BATCH]):
        news.at(created_at).messages[kind] += 1
        news.cursor.message = pk
    return len(batch)


def _count_awaited(news: _News) -> int:
    decided = Q(injected_at__isnull=False) | Q(open=False)
    found = Delivery.objects.filter(decided, pk__in=AwaitedInjection.objects.values("delivery"))
    for pk, agent, queued_at, injected_at in found.values_list("pk", "agent", "queued_at", "injected_at")[:BATCH]:
        news.no_longer_awaited.append(pk)
        if injected_at:
            news.at(injected_at).count_injection(agent, (injected_at - queued_at).total_seconds())
    return len(news.no_longer_awaited)


def _count_deliveries(news: _News) -> int:
    found = Delivery.objects.filter(pk__gt=news.cursor.delivery).order_by("pk")
    batch = found.values_list("pk", "agent", "open", "wake", "queued_at", "injected_at")[:BATCH]
    for pk, agent, is_open, wake, queued_at, injected_at in batch:
        news.at(queued_at).sums["entries"] += agent is not None
        # A quiet delivery is no wake, and its wait for one is no latency.
        if wake and injected_at:
            news.at(injected_at).count_injection(agent, (injected_at - queued_at).total_seconds())
        elif wake and is_open:
            news.awaited.append(pk)
        news.cursor.delivery = pk
    return len(batch)


def _count_reminders(news: _News) -> int:
    found = Attempt.objects.filter(pk__gt=news.cursor.attempt).order_by("pk")
    for pk, kind, agent, at in (batch := found.values_list("pk", "kind", "delivery__agent", "at")[:BATCH]):
        news.at(at).sums[kind] += 1
        if kind == Attempt.Kind.REMINDER:
            news.at(at).wakes[str(agent)] += 1
        news.cursor.attempt = pk
    return len(batch)


@atomic
def _store(news: _News) -> None:
    cursor = news.cursor
    if _cursor().revision != cursor.revision:  # Another process has stored the same news.
        return
    for period in PERIODS.values():
        _add_to_slots(period, news.by_slot(period))
    AwaitedInjection.objects.filter(pk__in=news.no_longer_awaited).delete()
    AwaitedInjection.objects.bulk_create(AwaitedInjection(pk) for pk in news.awaited)
    cursor.revision += 1
    cursor.counts = vars(news.ever())
    cursor.save()


def _add_to_slots(period: Period, fresh: dict[int, Tally]) -> None:
    slots = TrafficSlot.objects.filter(seconds=period.slot_seconds)
    for start, counts in slots.filter(start__in=list(fresh)).values_list("start", "counts"):
        fresh[start].add(Tally(counts))
    slots.filter(Q(start__in=list(fresh)) | Q(start__lt=period.starts()[0])).delete()
    TrafficSlot.objects.bulk_create(
        TrafficSlot(seconds=period.slot_seconds, start=start, counts=vars(tally)) for start, tally in fresh.items()
    )
