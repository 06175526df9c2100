"""Passes wake-ups between the processes of one hub."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from mesh.hub.wakeups.subscriptions import wait_for
from mesh.ledger.db import wakeups
from mesh.ledger.db.wakeups import Change, Subscriber
from mesh.protocol.ids import new_id
from mesh.runtime.tasks import Tasks, every

logger = logging.getLogger(__name__)

_PULSE_SECONDS = 1
_SILENCE_SECONDS = 4


class Relay:
    """Broadcasts this process's wake-ups through Redis, and hears those of the others.

    Each process hears its own broadcasts too, and sends one every second, so silence means that Redis is away.
    """

    def __init__(self, hear: Subscriber) -> None:
        self._hear = hear
        self._name = new_id("hub")
        self._unsent: dict[str, set[int]] = defaultdict(set)
        self._has_work = asyncio.Event()
        self._is_away = False
        self._missed_some = True

    def pass_on(self, change: Change) -> None:
        if not self._is_away:
            self._unsent[change.topic].update(change.pks)
            self._has_work.set()

    async def run(self, catch_up: Callable[[], Awaitable[None]]) -> NoReturn:
        """Relays for ever. It calls `catch_up` every second while Redis is away, and once when it is back."""

        async def make_up_for_losses() -> None:
            if self._missed_some:
                self._missed_some = self._is_away
                await catch_up()

        tasks = Tasks()
        tasks.start(every(_PULSE_SECONDS, make_up_for_losses))
        try:
            while True:
                try:
                    await self._converse()
                except* Exception as failures:
                    self._lost(failures.exceptions[0])
                await asyncio.sleep(_PULSE_SECONDS)
        finally:
            tasks.cancel()

    async def _converse(self) -> None:
        async with wakeups.redis_layer() as layer:
            async with asyncio.timeout(_SILENCE_SECONDS):
                channel = await layer.new_channel()
                await layer.group_add(wakeups.REDIS_GROUP, channel)
            async with asyncio.TaskGroup() as group:
                group.create_task(self._keep_sending(layer))
                group.create_task(self._keep_hearing(layer, channel))

    async def _keep_sending(self, layer: Any) -> NoReturn:
        while True:
            unsent = self._unsent
            self._unsent = defaultdict(set)
            async with asyncio.timeout(_SILENCE_SECONDS):
                await wakeups.broadcast(layer, {topic: list(pks) for topic, pks in unsent.items()}, self._name)
            await wait_for(self._has_work, _PULSE_SECONDS)

    async def _keep_hearing(self, layer: Any, channel: str) -> NoReturn:
        while True:
            async with asyncio.timeout(_SILENCE_SECONDS):
                event = await layer.receive(channel)
            if self._is_away:
                self._is_away = False
                logger.info("Redis is back")
            if event["origin"] != self._name:
                for topic, pks in event["topics"].items():
                    self._hear(Change(topic, pks))

    def _lost(self, failure: BaseException) -> None:
        if not self._is_away:
            # Only its kind is logged: the text of a failure may quote the URL, with its password.
            logger.warning(
                "Cannot use the Redis of TRANSIT_REDIS_URL (%s); deliveries between hub processes are slower meanwhile",
                type(failure).__name__,
            )
        self._is_away = self._missed_some = True
