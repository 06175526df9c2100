"""Passes the ledger's changes to whoever in this process waits for them."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterator

from mesh.ledger.db.wakeups import Change, Subscriber
from mesh.protocol.sockets.frames import Frame, Vocabulary
from mesh.runtime.consumer import FrameConsumer
from mesh.runtime.tasks import log_unexpected


class Wakeups:
    """Keeps this process's subscribers, by topic and row. Use it on the event loop."""

    def __init__(self) -> None:
        self._subscribers: dict[tuple[str, int | None], set[Subscriber]] = defaultdict(set)

    def subscribe(self, topic: str, pk: int | None, subscriber: Subscriber) -> None:
        """Subscribes to the changes of one row, or with None to the whole topic."""
        self._subscribers[topic, pk].add(subscriber)

    def unsubscribe(self, topic: str, pk: int | None, subscriber: Subscriber) -> None:
        self._subscribers[topic, pk].discard(subscriber)
        if not self._subscribers[topic, pk]:
            del self._subscribers[topic, pk]

    @contextlib.contextmanager
    def watching(self, *topics: str, pk: int | None = None) -> Iterator[asyncio.Event]:
        """Gives an event that each change sets. Clear it, look at the ledger, then wait for it, with a timeout."""
        event = asyncio.Event()

        def wake(change: Change) -> None:
            event.set()

        for topic in topics:
            self.subscribe(topic, pk, wake)
        try:
            yield event
        finally:
            for topic in topics:
                self.unsubscribe(topic, pk, wake)

    def publish(self, change: Change) -> None:
        for pk in (*change.pks, None):
            for subscriber in tuple(self._subscribers.get((change.topic, pk), ())):
                try:
                    subscriber(change)
                except Exception as failure:
                    log_unexpected(failure)


async def wait_for(event: asyncio.Event, seconds: float) -> bool:
    """Waits, and says whether the event was set in time. Either way it is clear afterwards."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    was_set = event.is_set()
    event.clear()
    return was_set


class Nudge(Frame, tag="nudge"):
    topic: str
    keys: list[int]


class Heard(Frame, tag="heard"):
    pass


class NudgeConsumer(FrameConsumer):
    """Serves `hub.sock`, where commands and background tasks say that they have written the ledger."""

    vocabulary = Vocabulary(Nudge)

    def __init__(self, hear: Subscriber) -> None:
        super().__init__()
        self._hear = hear

    def on_nudge(self, nudge: Nudge) -> None:
        self._hear(Change(nudge.topic, nudge.keys))
        self.emit(Heard())
