"""The guards that the daemon applies before it spools, since the hub may be away or come too late."""

import time

import msgspec

from mesh.daemon.sessions.model import LocalAgent
from mesh.daemon.spool.database import Spool
from mesh.daemon.spool.outbox import Outbox
from mesh.protocol import guards
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import frames, wire

_STREAKS_KEPT = 10_000


class SendGuards:
    """Judges a send's rate, blocks and loops by the hub's last briefing."""

    def __init__(self, spool: Spool, outbox: Outbox, default: wire.Briefing) -> None:
        self._spool = spool
        self._outbox = outbox
        self._rate = guards.RateLimiter(0)
        self._streaks: dict[frozenset[str], guards.Streak] = {}
        stored = spool.fact("briefing")
        self._adopt(msgspec.json.decode(stored, type=wire.Briefing) if stored else default)

    def brief(self, briefing: wire.Briefing) -> None:
        briefing = msgspec.structs.replace(briefing, renames=[], wants_names=False)
        if briefing != self.briefing:
            self._spool.set_fact("briefing", frames.encode(briefing).decode())
            self._spool.write([])
            self._adopt(briefing)

    def admit(self, sender: LocalAgent, neighbour: LocalAgent | None, address: str, body: str) -> None:
        """Rejects the send, or counts it. Blocks and loops with agents elsewhere are the hub's to judge."""
        now = time.monotonic()
        pair = frozenset((sender.id, neighbour.id)) if neighbour else None
        if neighbour and (sender.id, neighbour.id) in self._blocks:
            raise guards.blocked_by_caller(address)
        if neighbour and (neighbour.id, sender.id) in self._blocks:
            raise guards.contact_required(address)
        self._rate.check_send(sender.id, now)
        if pair and neighbour:
            streak = self._streaks.get(pair, guards.Streak())
            try:
                streak.check(sender.id, body, now, self.briefing.loop_limit)
            except TransitError:
                self._outbox.add(wire.LoopStopped(sender.id, neighbour.id))
                raise
            self._streaks.pop(pair, None)
            self._streaks[pair] = streak.after(sender.id, body, now)
            if len(self._streaks) > _STREAKS_KEPT:
                del self._streaks[next(iter(self._streaks))]
        self._rate.spend(sender.id, now)

    def wake_limit_for(self, send: wire.Send) -> int:
        """Gives the most wakes an hour that hold for a same-host message, or 0."""
        return self.briefing.wake_limit if guards.falls_under_wake_limit(send.sender, send.to) else 0

    def refund(self, sender_id: str | None) -> None:
        """Gives back the rate that a send used, since a call that the hub rejects must change nothing."""
        self._rate.spend(sender_id, time.monotonic(), cost=-1)

    def _adopt(self, briefing: wire.Briefing) -> None:
        self.briefing = briefing
        self._rate.rate = briefing.send_rate
        self._blocks = {(blocker, blocked) for blocker, blocked in briefing.blocks}
