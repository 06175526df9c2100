"""Everything on its way up to the hub, in one order. Sends and name changes stay until the hub has them."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile

import msgspec

from mesh.daemon.spool.database import Done, Spool, Statement
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import frames, wire

_UNANSWERED = 256
_stored = msgspec.json.Decoder(wire.Send | wire.Name)


@dataclass(slots=True, eq=False)
class Item:
    frame: frames.Frame
    position: int = 0  # in the spool; 0 for a frame that is not stored
    committed: bool = True


class Outbox:
    """Queues the frames for the hub in one order, and keeps sends and name changes on disk until they are answered."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        rows = spool.query("SELECT position, frame FROM outbox ORDER BY position")
        self._queue = deque(Item(_stored.decode(frame), position) for position, frame in rows)
        self._unanswered: dict[int, Item] = {}
        self._ahead: list[frames.Frame] = []
        self._opening: list[frames.Frame] = []
        self.is_held = False
        self._position = max((last for (last,) in spool.query("SELECT seq FROM sqlite_sequence")), default=0)
        self.has_work = asyncio.Event()

    def stored(self) -> Iterator[Item]:
        return (item for item in self._queue if item.position)

    def waiting(self) -> list[frames.Frame]:
        """Lists the frames that have not gone up on this link."""
        return self._ahead + [item.frame for item in self._queue]

    def next_position(self) -> int:
        return self._position + 1

    def add(self, frame: frames.Frame) -> None:
        """Queues a frame that can be lost, because the hub or the daemon would make up for it."""
        self._queue.append(Item(frame))
        self.has_work.set()

    def add_ahead(self, receipt: frames.Frame) -> None:
        """Queues a receipt for what the hub already has ahead of the rest, so that a backlog stops no deliveries."""
        self._ahead.append(receipt)
        self.has_work.set()

    def add_send(self, frame: wire.Send, also: list[Statement], done: Done) -> Item:
        """Stores the send and `also` together. Nothing behind it goes up until that has succeeded or failed."""
        item = self._enqueue(frame)

        def stored(failure: TransitError | None) -> None:
            if failure:
                self._queue.remove(item)
            self._release(item)
            done(failure)

        self._spool.write([self._row(item), *also], stored)
        return item

    def add_name(self, frame: wire.Name) -> None:
        """Queues a name change. It has already happened, so it goes up even if the disk is full."""
        item = self._enqueue(frame)
        sql, values = self._row(item)
        self._spool.defer(sql, *values)
        self._spool.write([], lambda failure: self._release(item))

    def awaits_answers(self) -> bool:
        return bool(self._unanswered) or self.is_held or any(self.stored())

    def take_receipts(self) -> list[frames.Frame]:
        """Takes the receipts that go ahead of the rest."""
        if self.is_held or self._opening:
            return []
        receipts, self._ahead = self._ahead, []
        return receipts

    def hold(self, opening: Iterable[frames.Frame]) -> None:
        """Sends these frames on a link that is new, and then nothing until `release`."""
        self._opening = list(opening)
        self.is_held = True
        self.has_work.set()

    def release(self, opening: Iterable[frames.Frame], is_superseded: Callable[[frames.Frame], bool]) -> None:
        """Sends these frames first, in place of the waiting ones that they supersede, and then the rest."""
        for item in self._queue:
            if item.position and is_superseded(item.frame):
                self.answered(item.position)
        self._queue = deque(item for item in self._queue if not is_superseded(item.frame))
        self._opening += opening
        self.is_held = False
        self.has_work.set()

    def take(self) -> list[frames.Frame]:
        """Takes the frames that may go up now."""
        ready = self._opening
        self._opening = []
        if self.is_held:
            return ready
        ready += self.take_receipts()
        while self._queue and self._queue[0].committed and len(self._unanswered) < _UNANSWERED:
            item = self._queue.popleft()
            if item.position:
                self._unanswered[item.position] = item
            ready.append(item.frame)
        return ready

    def answered(self, position: int) -> frames.Frame | None:
        """Drops a frame that the hub has, and gives it. Should its row outlive a crash, the hub knows the repeat."""
        item = self._unanswered.get(position)
        self.stop_waiting(position)
        self._spool.defer("DELETE FROM outbox WHERE position = ?", position)
        return item.frame if item else None

    def stop_waiting(self, position: int) -> None:
        if self._unanswered.pop(position, None) and self._queue:
            self.has_work.set()

    def send_again(self, item: Item) -> None:
        self.stop_waiting(item.position)
        self._spool.defer("UPDATE outbox SET frame = ? WHERE position = ?", frames.encode(item.frame), item.position)
        earlier = takewhile(lambda other: 0 < other.position < item.position, self._queue)
        self._queue.insert(len(list(earlier)), item)
        self.has_work.set()

    def rewind(self, still_matters: Callable[[frames.Frame], bool]) -> None:
        """Queues again, in order, whatever got no answer on a link that is gone."""
        kept = [item for item in self._queue if item.position or still_matters(item.frame)]
        self._queue = deque([*sorted(self._unanswered.values(), key=lambda item: item.position), *kept])
        self._unanswered = {}
        self._opening = []
        self.is_held = False

    def _enqueue(self, frame: frames.Frame) -> Item:
        self._position += 1
        item = Item(frame, self._position, committed=False)
        self._queue.append(item)
        return item

    def _row(self, item: Item) -> Statement:
        return "INSERT INTO outbox VALUES (?, ?)", (item.position, frames.encode(item.frame))

    def _release(self, item: Item) -> None:
        item.committed = True
        self.has_work.set()
