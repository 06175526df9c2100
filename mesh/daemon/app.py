"""The daemon's parts, put together."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mesh import __version__
from mesh.client.enrolment import Enrolment
from mesh.client.folder import DataFolder
from mesh.daemon.allowances import Allowances
from mesh.daemon.delivery.router import DeliveryRouter
from mesh.daemon.hub_link import HubLink
from mesh.daemon.panes.tmux_watcher import TmuxWatcher
from mesh.daemon.panes.unread import UnreadMail
from mesh.daemon.panes.watcher import PaneWatcher
from mesh.daemon.sending.guards import SendGuards
from mesh.daemon.sending.sender import Sender
from mesh.daemon.sessions.caller import CallerIdentifier
from mesh.daemon.sessions.census import Census
from mesh.daemon.sessions.checkouts import CheckoutFinder
from mesh.daemon.sessions.directory import describe
from mesh.daemon.sessions.edits import EditReporter
from mesh.daemon.sessions.model import LocalAgent
from mesh.daemon.sessions.names import Names
from mesh.daemon.sessions.processes import KnownHarnesses
from mesh.daemon.sessions.registry import Registry
from mesh.daemon.spawning.calls import HostCalls
from mesh.daemon.spawning.commands import find_program
from mesh.daemon.spawning.policy import Policy
from mesh.daemon.spawning.spawner import Spawner
from mesh.daemon.spawning.tmux import Tmux
from mesh.daemon.spool.database import Spool
from mesh.daemon.spool.outbox import Outbox
from mesh.daemon.spool.sent_log import SentLog
from mesh.protocol.adapters.fallback import Fallback
from mesh.protocol.adapters.line import PaneFinder
from mesh.protocol.errors import invalid
from mesh.protocol.sockets import frames, wire
from mesh.protocol.tools import TEAMS

_ROSTER_ENTRIES_PER_FRAME = 50


class Daemon:
    """Holds the daemon's parts, and passes what the hub says to the part that it concerns."""

    def __init__(
        self,
        folder: DataFolder,
        spool: Spool,
        enrolment: Enrolment,
        config: dict[str, Any],
        fallback: Fallback,
        harnesses: KnownHarnesses,
        clock: Callable[[], float] = time.monotonic,
        find_tmux_pane: PaneFinder | None = None,
    ) -> None:
        self.folder = folder
        self.host = enrolment.host
        self.certificate: Path | None = None
        with contextlib.suppress(OSError):  # A daemon must start on a full disk too.
            self.certificate = enrolment.certificate_file(folder)
        self.harnesses = harnesses
        self.allowances = Allowances()
        self.spool = spool
        self.hub_features = spool.fact("hub_features").split()  # as of the last link
        self.sent_log = SentLog(self.spool)
        self.outbox = Outbox(self.spool)
        policy = Policy(config, self.host)
        startable = harnesses.startable()
        installed_first = sorted(startable, key=lambda name: not find_program(startable[name]))
        spawning = wire.Spawning(policy.folders, installed_first)
        self.hub_link = HubLink(folder, enrolment, self.outbox, spawning)
        self.names = Names(self.spool, self.sent_log, self.outbox)
        self.router = DeliveryRouter(self.names, self.sent_log, self.outbox, self.hub_link, clock)
        self.checkouts = CheckoutFinder(self._publish)
        self.edits = EditReporter(self.hub_link, self.outbox, lambda: TEAMS in self.hub_features)
        self.registry = Registry(self.spool, self.names, self.router, self._changed)
        for agent in self.registry.present():
            self._changed(agent)
        self.census = Census(self.names, self.registry, self.outbox)
        until_briefed = wire.Briefing(config["send_rate"], config["loop_limit"], operator=folder.hub_record.exists())
        self.guards = SendGuards(self.spool, self.outbox, until_briefed)
        self.sender = Sender(
            self.spool, self.sent_log, self.outbox, self.hub_link, self.names, self.guards, self.router
        )
        self.unread = UnreadMail(self.spool, self.names, self._ask_hub_as, lambda: wire.TMUX_LINE in self.hub_features)
        self.panes = PaneWatcher(
            fallback, harnesses, config["delivery_mode"], folder, self.spool, self.registry, self.router, self.unread
        )
        self.tmux_panes = TmuxWatcher(find_tmux_pane, harnesses, folder, self.registry, self.unread)
        self.callers = CallerIdentifier(self.registry, self.panes, self.guards, harnesses)
        self.calls = HostCalls(self.spool, self.hub_link)
        self.spawner = Spawner(
            self.host, policy, Tmux(folder), harnesses, self.spool, self.names, self.registry, self.calls
        )

    def address(self, agent: LocalAgent) -> str:
        return f"{agent.name}@{self.host}"

    def require_hub_feature(self, feature: str, what: str) -> None:
        """Raises unless the hub has the feature. An older hub would drop a field that it does not know in silence."""
        if feature in self.hub_features:
            return
        if not self.hub_link.connected:
            raise self.hub_link.unavailable()
        raise invalid(f"{what} needs a newer hub; have Transit upgraded at {self.hub_link.enrolment.url}.")

    def link_up(self, features: list[str]) -> None:
        if features != self.hub_features:
            self.hub_features = features
            self.spool.set_fact("hub_features", " ".join(features))
        self.sender.link_up()
        if "census" in features:
            self.census.start()
        else:
            self._publish_all()

    def link_down(self) -> None:
        self.sender.link_down()

    def hear(self, frame: frames.Frame) -> None:
        match frame:
            case wire.Deliver():
                self.router.deliver(frame)
            case wire.QuietHeld():
                self.router.hear_of_quiet(frame)
            case wire.SendAck():
                self.sender.acknowledged(frame)
            case wire.SendNak():
                self.sender.rejected(frame)
            case wire.NameAck():
                self.names.acknowledged(frame)
            case wire.Differences():
                if self.census.hear(frame):
                    self._publish_all()
            case wire.Briefing():
                self.guards.brief(frame)
                for rename in frame.renames:
                    self.registry.obey(rename)
                if frame.wants_names:
                    self.outbox.add(wire.NamesTold())
                if frame.has_calls:
                    self.calls.look()

    def status(self) -> dict[str, Any]:
        return {
            "host": self.host,
            "connected": self.hub_link.connected,
            "spool": len(self.sender),
            "agents": [
                describe(agent, self.host) | {"adapter": agent.woken_by}
                for agent in sorted(self.registry.present(), key=lambda agent: agent.name)
            ],
            "windows": {self.address(agent): agent.start.id for agent in self.registry.starts.running() if agent.start},
            "spawning": self.spawner.status(),
            "operator": self.guards.briefing.operator,
            "version": __version__,
            "hub_url": self.hub_link.enrolment.url,
            "hub_version": self.hub_link.hub_version,
            "clock_skew_seconds": self.hub_link.clock_skew_seconds,
            "link_state": self.hub_link.state.value,
            "link_error": self.hub_link.error or self.hub_link.trouble(),
            "link_stalled_seconds": self.hub_link.progress.stalled_seconds(),
            "duplicated": self.hub_link.is_duplicated,
            "problems": self.spool.problems()
            + self.sender.problems
            + self.panes.problems()
            + self.tmux_panes.problems(),
        }

    async def _ask_hub_as(
        self, agent: LocalAgent, method: str, params: dict[str, Any], extra_seconds: float
    ) -> dict[str, Any]:
        return await self.hub_link.call(self.address(agent), agent.id, method, params, extra_seconds)

    def _roster_entry(self, agent: LocalAgent) -> wire.RosterEntry:
        entry = agent.roster_entry(self.hub_link.seconds_ahead_of_hub)
        if entry.by_line and wire.TMUX_LINE not in self.hub_features:
            entry.push = entry.by_line = False  # That hub would send deliveries, which nothing here takes.
        return entry

    def _publish_all(self) -> None:
        # The roster queues behind the spool, so the hub hears of names and receipts before it delivers anything.
        entries = [self._roster_entry(agent) for agent in self.registry.present()]
        for start in range(0, len(entries) or 1, _ROSTER_ENTRIES_PER_FRAME):
            self.outbox.add(wire.Roster(entries[start : start + _ROSTER_ENTRIES_PER_FRAME], partial=bool(start)))

    def _changed(self, agent: LocalAgent) -> None:
        agent.note_changes()
        if agent.status != "offline":
            self.checkouts.refresh(agent)
        self._publish(agent)

    def _publish(self, agent: LocalAgent) -> None:
        if self.hub_link.connected and agent.id in self.names.by_id:
            self.outbox.add(wire.Roster([self._roster_entry(agent)], partial=True))
