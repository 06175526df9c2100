"""Takes in what one link says of its agents' names: a census when it opens, and then each change."""

import functools
import time
from collections.abc import Callable
from typing import Any

from mesh.hub.writer import Work
from mesh.ledger.membership import census, presence
from mesh.ledger.messaging import unrouted
from mesh.models import Host
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import frames, wire

Submit = Callable[[Work, Callable[[Any], object] | None], None]


class Naming:
    """Passes a link's census, changes and rosters to the ledger, and says when its host has told all its names."""

    def __init__(
        self, host: Host, link: str, takes_census: bool, submit: Submit, emit: Callable[[frames.Frame], None]
    ) -> None:
        self._host = host
        self._link = link
        self._takes_census = takes_census
        self._submit = submit
        self._emit = emit
        self._parts: list[wire.AgentRecord] = []
        # A daemon that takes no census sends its names, then its roster if it has live agents, and says no more.
        self._told_by = time.monotonic() + limits.PING_SECONDS

    def census(self, part: wire.Census) -> None:
        if (agents := self._whole(part)) is not None:
            self._submit(functools.partial(census.find_differences, self._host.pk, agents), self._answer_census)

    def corrections(self, part: wire.Corrections) -> None:
        if (agents := self._whole(part)) is not None:
            apply = functools.partial(census.apply_corrections, self._host.pk, self._link, agents)
            self._submit(functools.partial(unrouted.file_after, apply), None)
            self.told()

    def change(self, change: wire.Name) -> None:
        apply = functools.partial(census.apply_change, self._host.pk, change)
        self._submit(functools.partial(unrouted.file_after, apply), lambda _: self._emit(wire.NameAck(change.id)))

    def roster(self, roster: wire.Roster, done: Callable[[Any], object]) -> None:
        apply = functools.partial(presence.apply_roster, self._host.pk, self._link, roster)
        if self._takes_census:
            self._submit(apply, done)
        else:
            self._told_by = 0
            self._submit(functools.partial(unrouted.file_after, apply), done)

    def want_names(self) -> None:
        """Gets a word out of a daemon that does not know `wants_names`."""
        if not self._takes_census:
            self._emit(frames.Ping())

    def pong(self) -> None:
        if not self._takes_census and time.monotonic() > self._told_by:
            self.told()

    def told(self) -> None:
        self._submit(functools.partial(unrouted.names_told, self._host.name), None)

    def _whole(self, part: wire.Records) -> list[wire.AgentRecord] | None:
        """Gives the whole list once its last part has come. What is past the limit is left out."""
        self._parts += part.agents[: limits.CENSUS_AGENTS - len(self._parts)]
        if part.more:
            return None
        agents = self._parts
        self._parts = []
        return agents

    def _answer_census(self, differences: list[wire.AgentRecord] | TransitError) -> None:
        # The daemon sends nothing until it has an answer, so a failure, which has been logged, reads as agreement.
        for part in wire.Differences.in_parts([] if isinstance(differences, TransitError) else differences):
            self._emit(part)
