"""Moves deliveries from a link into a harness: each once, in order, and acknowledged only on proof."""

import functools
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from adapters.harnesses.relaying.link import Delivery, Link
from mesh.protocol import limits

_BATCH_CHARACTERS = 24_000
# A body cannot hold these tags, and the closing one shows that the harness cut nothing off.
_ENVELOPE = re.compile(r'<transit\s+(from="[^<>]*)>(?:(?!<transit\s).)*?</transit>', re.DOTALL)
_ID, _REDELIVERY = re.compile(r'\sid="([^"]*)"'), re.compile(r'\sredelivery="(\d+)"')

Mark = tuple[str, int | None]  # an envelope's id, and its `redelivery` attribute if it has one


def marks_in(text: str) -> Iterator[Mark]:
    """One for each whole envelope in the text."""
    for attributes in _ENVELOPE.findall(text):
        if id := _ID.search(attributes):
            redelivery = _REDELIVERY.search(attributes)
            yield id[1], int(redelivery[1]) if redelivery else None


@functools.lru_cache(maxsize=4 * limits.DELIVERY_WINDOW)
def mark_of(delivery: Delivery) -> Mark:
    return next(marks_in(delivery.envelope), (delivery.id, None))


def batch(deliveries: Sequence[Delivery]) -> tuple[int, str]:
    """As many envelopes as make one message of fair size, and that message. A backlog then costs few turns."""
    count, size = 1, len(deliveries[0].envelope)
    while count < len(deliveries) and (size := size + len(deliveries[count].envelope)) <= _BATCH_CHARACTERS:
        count += 1
    return count, "\n\n".join(delivery.envelope for delivery in deliveries[:count])


class NotTaken(Exception):
    """The harness took nothing. The argument is the code to refuse the delivery with."""


class Record(Protocol):
    """What a harness has written down about a session."""

    held: Counter[Mark]  # the envelopes in its real messages
    busy: bool

    def queues(self, mark: Mark) -> bool:
        """Whether the harness has it waiting, and will show it without being asked again."""

    def sync(self) -> None: ...


class Route(Protocol):
    """A way into a session."""

    timeout: float  # how long an idle harness may take to show any sign of a message

    def inject(self, deliveries: Sequence[Delivery]) -> int:
        """Hands over the first few and says how many: none, where that would be too fast. Raises NotTaken."""


class QuietRoute(Protocol):
    """A way into a session that starts no turn."""

    def offer(self, deliveries: Sequence[Delivery]) -> Iterable[Mark]:
        """Offers these in place of any earlier offer, and gives what the harness has taken since the last call."""


class Relay:
    """`handed` names what the harness has been given and has not shown yet. It outlives a connection."""

    def __init__(
        self,
        route: Route,
        is_ready: Callable[[], bool],
        handed: Iterable[Mark] = (),
        clock: Callable[[], float] = time.monotonic,
        quiet_route: QuietRoute | None = None,
    ) -> None:
        self._quiet_route = quiet_route
        self._route, self._is_ready, self._clock = route, is_ready, clock
        self.handed = dict.fromkeys(handed, clock())  # each with the last time at which there was reason to wait
        self._copies_before: dict[Delivery, int] = {}

    def step(self, link: Link, record: Record) -> None:
        self.acknowledge(link, record)
        if self._quiet_route:
            self._offer_quiet(self._quiet_route, link, record)
        fresh: list[Delivery] = []
        for delivery in link.outstanding:
            mark = mark_of(delivery)
            if record.queues(mark):
                self.handed[mark] = self._clock()
            elif mark not in self.handed:
                fresh.append(delivery)
            elif not fresh:
                # It may have been dropped, and nothing may overtake it.
                self._wait_or_give_up(link, record, delivery)
                return
        if any(delivery.wake for delivery in fresh) and self._is_ready():
            self._inject(link, record, fresh)

    def acknowledge(self, link: Link, record: Record) -> None:
        """Also the last thing to do for a session, or the next one of its name would be given the same mail."""
        proven = [delivery for delivery in link.outstanding if self._is_held(delivery, record)]
        if proven:
            record.sync()
        for delivery in proven:
            link.acknowledge(delivery)
            self.handed.pop(mark_of(delivery), None)

    def awaits_proof(self, link: Link) -> bool:
        return any(mark_of(delivery) in self.handed for delivery in link.outstanding)

    def _offer_quiet(self, route: QuietRoute, link: Link, record: Record) -> None:
        """Two routes keep no order between them. So quiet deliveries go along with one that wakes, if there is one."""
        is_alone = not link.has_waking and not self.awaits_proof(link)
        offered = [each for each in link.outstanding if is_alone and not record.queues(mark_of(each))]
        for delivery in offered:
            if delivery not in self._copies_before:
                self._count_copies(delivery, record)
        outstanding = set(map(mark_of, link.outstanding))
        for mark in route.offer(offered):
            if mark in outstanding or not record.held[mark]:  # Otherwise it has been acknowledged already.
                self.handed[mark] = self._clock()

    def _count_copies(self, delivery: Delivery, record: Record) -> None:
        mark = mark_of(delivery)
        if delivery.redelivery and mark[1] is None:
            self._copies_before[delivery] = record.held[mark]

    def _is_held(self, delivery: Delivery, record: Record) -> bool:
        mark = mark_of(delivery)
        # Only a channel's envelope shows its redelivery. The copies of any other are told apart by counting them.
        earlier = delivery.redelivery if mark[1] is None else 0
        return record.held[mark] > min(earlier, self._copies_before.get(delivery, earlier))

    def _wait_or_give_up(self, link: Link, record: Record, delivery: Delivery) -> None:
        mark = mark_of(delivery)
        if record.busy:
            self.handed[mark] = self._clock()
        elif self._clock() - self.handed[mark] > self._route.timeout:
            for unanswered in link.outstanding[link.outstanding.index(delivery) :]:
                self.handed.pop(mark_of(unanswered), None)
            link.refuse(delivery, "not_shown")

    def _inject(self, link: Link, record: Record, fresh: list[Delivery]) -> None:
        try:
            count = self._route.inject(fresh)
        except NotTaken as refusal:
            link.refuse(fresh[0], str(refusal))
            return
        for delivery in fresh[:count]:
            self.handed[mark_of(delivery)] = self._clock()
            self._count_copies(delivery, record)
