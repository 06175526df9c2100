"""The daemon's parts, put together."""

from typing import Any

from mesh import __version__
from mesh.client.enrolment import Enrolment
from mesh.client.folder import DataFolder
from mesh.daemon.delivery.router import Post
from mesh.daemon.hub_link import Uplink
from mesh.daemon.panes.watcher import Panes
from mesh.daemon.sending.guards import Policy
from mesh.daemon.sending.sender import Sending
from mesh.daemon.sessions.caller import Identity
from mesh.daemon.sessions.model import LocalAgent
from mesh.daemon.sessions.names import Names
from mesh.daemon.sessions.registry import Registry
from mesh.daemon.spool.database import Spool
from mesh.daemon.spool.outbox import Outbox
from mesh.daemon.spool.sent_log import Keys
from mesh.protocol import frames, wire
from mesh.protocol.fallback import Fallback

_ROSTER_ENTRIES_PER_FRAME = 50


class Daemon:
    def __init__(self, folder: DataFolder, enrolment: Enrolment, config: dict[str, Any], fallback: Fallback) -> None:
        self.folder, self.host = folder, enrolment.host
        self.spool = Spool(folder.spool)
        self.keys = Keys(self.spool)
        self.outbox = Outbox(self.spool)
        self.uplink = Uplink(folder, enrolment, self.outbox)
        self.names = Names(self.spool, self.keys, self.outbox)
        self.post = Post(self.keys, self.outbox, self.uplink)
        self.registry = Registry(self.spool, self.names, self.post, self._publish)
        until_briefed = wire.Briefing(config["send_rate"], config["loop_limit"], operator=folder.hub_record.exists())
        self.policy = Policy(self.spool, self.outbox, until_briefed)
        self.sending = Sending(self.spool, self.keys, self.outbox, self.uplink, self.names, self.policy, self.post)
        self.panes = Panes(fallback, config["delivery_mode"], folder, self.spool, self.registry, self.post)
        self.identity = Identity(self.registry, self.panes, self.policy)

    def address(self, agent: LocalAgent) -> str:
        return f"{agent.name}@{self.host}"

    def link_up(self) -> None:
        # The roster queues behind the spool, so the hub hears of names and receipts before it delivers anything.
        self.sending.link_up()
        entries = [agent.roster_entry() for agent in self.registry.present()]
        for start in range(0, len(entries), _ROSTER_ENTRIES_PER_FRAME):
            self.outbox.add(wire.Roster(entries[start : start + _ROSTER_ENTRIES_PER_FRAME], partial=bool(start)))

    def link_down(self) -> None:
        self.sending.link_down()

    def hear(self, frame: frames.Frame) -> None:
        match frame:
            case wire.Deliver():
                if agent := self.names.by_id.get(frame.agent_id) if frame.agent_id else self.names.holder(frame.agent):
                    self.post.deliver(agent, frame)
            case wire.SendAck():
                self.sending.acknowledged(frame)
            case wire.SendNak():
                self.sending.refused(frame)
            case wire.NameAck():
                self.outbox.answered(frame.id)
            case wire.Briefing():
                self.policy.brief(frame)
                for rename in frame.renames:
                    self.registry.obey(rename)

    def status(self) -> dict[str, Any]:
        return {
            "host": self.host,
            "connected": self.uplink.connected,
            "spool": len(self.sending),
            "agents": [
                {
                    "address": self.address(agent),
                    "harness": agent.harness,
                    "status": agent.status,
                    "adapter": agent.adapter,
                    "cwd": agent.cwd,
                }
                for agent in sorted(self.registry.present(), key=lambda agent: agent.name)
            ],
            "operator": self.policy.briefing.operator,
            "version": __version__,
            "hub_url": self.uplink.enrolment.url,
            "hub_version": self.uplink.hub_version,
            "clock_skew_seconds": self.uplink.clock_skew_seconds,
            "link_error": self.uplink.error,
            "problems": self.spool.problems() + self.sending.problems + self.panes.problems(),
        }

    def _publish(self, agent: LocalAgent) -> None:
        if self.uplink.connected:
            self.outbox.add(wire.Roster([agent.roster_entry()], partial=True))
