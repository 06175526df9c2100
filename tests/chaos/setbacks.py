"""A hub restored from a backup, a host rolled back to a copy, and what each may take back.

One comes at a time. Other faults go on between its copy and its loss.
"""

import json
import math
import shutil
import signal
import time
from dataclasses import dataclass, field

import psutil

from tests.chaos import faults
from tests.chaos.history import Period
from tests.chaos.naming import names_of
from tests.chaos.nemesis import Fault
from tests.chaos.players import label_of
from tests.support.basics import end, until
from tests.support.mesh import Node

_TARGET = "the past"
_SECONDS = (1, 7)
_NEWEST = "SELECT (SELECT coalesce(max(id), 0) FROM mesh_message), (SELECT coalesce(max(id), 0) FROM mesh_settlement)"

_PASSED_OVER = """
SELECT m.body, d.agent_id FROM mesh_delivery d JOIN mesh_message m ON m.id = d.message_id
WHERE d.injections = 0 AND d.due_at IS NULL"""


@dataclass
class Setback:
    """The methods are the table in docs/operations.md. The sets are read from what was lost, at the moment of loss."""

    node: Node  # Its spool goes back. A backup holds the spool of the hub's own host.
    period: Period  # from just before the copy until just after the loss
    unsent: set[str]  # the labels in the lost spool's outbox
    is_restore: bool = False
    committed: set[str] = field(default_factory=set)  # the labels that the lost ledger got after the copy began
    settled: set[str] = field(default_factory=set)  # the ids that it settled in that time
    passed_over: set[tuple[str, int]] = field(default_factory=set)  # label and inbox of what it would never push
    remembered: set[str] = field(default_factory=set)  # the addresses that the other hosts' spools had
    agreed_at: float = math.inf  # By then hub and hosts agreed again.

    def may_lose(self, send, answer):
        if answer.last_try.began > self.period.ended:
            return False
        only_spooled = answer.status == "spooled" and answer.last_try.overlaps(self.period)
        return send.label in self.committed or (only_spooled and send.label in self.unsent)

    def may_forget_key(self, send):
        """Says whether a retry after the loss may get a second id. A guest's key and an event's are the hub's."""
        node = send.sender and send.sender.node
        is_affected = node is self.node if node else self.is_restore
        is_tried_after = send.answers[-1].last_try.ended > self.period.ended
        return is_affected and send.first_try.overlaps(self.period) and is_tried_after

    def may_overtake(self, send, later):
        """Says whether the short cut may take `later` past a same-host message that daemon or hub has lost track of."""
        is_forgotten = (send.sender.node is self.node and send.first_try.overlaps(self.period)) or (
            send.label in self.committed
        )
        return is_forgotten and later.answers[-1].last_try.ended > self.period.ended

    def may_hide_name(self, send, given):
        """A daemon that was rolled back does not know a newer name until it has heard from the hub."""
        return send.sender.node is self.node and given.overlaps(self.period) and send.first_try.overlaps(self._apart)

    def may_refuse_name(self, given, refusal):
        """A restored hub does not know a newer name until its host has reported."""
        return self.is_restore and given.overlaps(self.period) and refusal.last_try.overlaps(self._apart)

    def may_forget_name(self, address, given):
        return self.is_restore and given.overlaps(self.period) and address not in self.remembered

    def may_undo_release(self, address, released):
        return self.is_restore and released.overlaps(self.period) and address in self.remembered

    @property
    def _apart(self):
        return Period(self.period.ended, self.agreed_at)


def of_host(world, node, weight):
    copy = node.data.with_name(f"{node.name}-copy")

    def roll_back(last):
        with world.targets.holding(node.name):
            period = Period()
            with node.frozen():  # as a snapshot of its disk would
                until(lambda: psutil.Process(node.process.pid).status() == psutil.STATUS_STOPPED, "the daemon to stop")
                shutil.copytree(node.data, copy, ignore=shutil.ignore_patterns("*.sock", ".*"))
        last()
        with world.targets.holding(node.name, names_of(node)):
            world.log(f"{node.name} goes back")
            faults.kill(node)
            setback = Setback(node, period.end(), _unsent(world, node))
            shutil.rmtree(node.data)
            copy.rename(node.data)
            world.history.setbacks.append(setback)
            faults.start(node)
        _note_agreement(world, setback, [node])

    return [Fault("roll back a host", _TARGET, weight, roll_back, _SECONDS)]


def of_hub(world, weight):
    hub, backup = world.mesh.hub, world.mesh.root / "backup.zip"

    def restore(last):
        period = Period()
        [(newest_message, newest_settlement)] = world.query(_NEWEST)
        world.command("backup", backup)
        last()
        with world.targets.holding(*(each.name for each in world.hubs), "PostgreSQL", *map(names_of, world.nodes)):
            world.log("the hub is lost")
            _lose(world.hubs)
            setback = Setback(hub, period.end(), _unsent(world, hub), is_restore=True)
            bodies = world.query(f"SELECT body FROM mesh_message WHERE id > {newest_message}")
            setback.committed = {label_of(body) for (body,) in bodies}
            settled = "SELECT m.uid FROM mesh_settlement s JOIN mesh_message m ON m.id = s.message_id WHERE s.id > "
            setback.settled = {id for (id,) in world.query(f"{settled}{newest_settlement}")}
            setback.passed_over = {(label_of(body), inbox) for body, inbox in world.query(_PASSED_OVER)}
            setback.remembered = {address for node in world.nodes[1:] for address in _addresses(world, node)}
            world.discard_ledger()
            hub.cli("restore", backup)
            world.history.setbacks.append(setback)
            for each in world.hubs:
                faults.start(each)
        _note_agreement(world, setback, world.nodes)

    return [Fault("restore the hub", _TARGET, weight, restore, _SECONDS)]


def _lose(hubs):
    """Ends the hub's machine, with every process that works in its data folder."""
    for hub in hubs:
        hub.process.send_signal(signal.SIGSTOP)  # so that it starts no child meanwhile
        faults.signal_all(psutil.Process(hub.process.pid).children(recursive=True), signal.SIGKILL)
        end(hub.process)


def _note_agreement(world, setback, nodes):
    for node in nodes:
        world.agents_on(node)[0].agreed_address()
    setback.agreed_at = time.monotonic()


def _unsent(world, node):
    frames = [json.loads(frame) for (frame,) in world.query_spool(node, "SELECT frame FROM outbox")]
    return {label_of(frame["body"]) for frame in frames if frame["t"] == "send"}


def _addresses(world, node):
    names = world.query_spool(node, "SELECT name FROM agents UNION SELECT name FROM aliases")
    return [f"{name}@{node.name}" for (name,) in names]
