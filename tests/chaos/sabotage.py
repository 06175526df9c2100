"""Guarantees taken out of a copy of the source, each with what the checker must then report."""

import shutil
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Sabotage(NamedTuple):
    verdict: str
    faults: tuple[str, ...]  # those that bring it out soonest
    file: str
    sound: str
    broken: str


SABOTAGES = {
    "forget-spool": Sabotage(
        "lost", ("kill daemon", "cut link"),
        "mesh/daemon/spool/outbox.py", "FROM outbox ORDER BY position", "FROM outbox WHERE 0",
    ),
    "forget-keys": Sabotage(
        "twice", ("kill daemon", "roll back a host"),
        "mesh/daemon/sending/sender.py", 'message_id=arguments["message_id"] or ', "message_id=",
    ),
    "send-newest-first": Sabotage(
        "out of order", ("cut link",),
        "mesh/daemon/spool/outbox.py", "_queue.append(item)", "_queue.appendleft(item)",
    ),
    "skip-numbers": Sabotage(
        "gap", ("cut link",),
        "mesh/ledger/delivery/filing.py", "agent.last_seq + 1", "agent.last_seq + 1 + (agent.last_seq == 50)",
    ),
    "repost-blindly": Sabotage(
        "second reply", ("cut link",),
        "mesh/ledger/integrations/outbound.py", "reply, in_doubt)", "reply, False)",
    ),
    "trust-own-keys": Sabotage(
        "lost", ("restore the hub",),
        "mesh/daemon/sending/sender.py", "if frame.id in self._unsent:", "if frame.id:",
    ),
    "take-live-names": Sabotage(
        "shared inbox", ("pass a name on",),
        "mesh/daemon/sessions/registry.py", "take_over: bool) -> None:", "take_over: bool) -> None:\n        return",
    ),
    "release-with-mail": Sabotage(
        "stranded", ("release",),
        "mesh/ledger/membership/names.py", "dead_letters.give_up(agent.deliveries.all(), reason)", "pass",
    ),
    "forget-notices": Sabotage(
        "notice twice", ("cut link", "suspend"),
        "mesh/ledger/delivery/stalls.py", "request.reminded_at = filing.now", "pass",
    ),
    "miss-answers": Sabotage(
        "request", ("cut link",),
        "mesh/ledger/delivery/requests.py", "state__in=[State.OPEN, State.EXPIRED]", "state=State.DEAD",
    ),
}  # fmt: skip


def copy_source(folder, sabotages):
    """Every run uses a copy, so that editing the source meanwhile does not change what is restarted."""
    for package in ("adapters", "mesh", "transit_site"):
        shutil.copytree(ROOT / package, folder / package)
    shutil.copy(ROOT / "SKILL.md", folder)
    for sabotage in sabotages:
        file = folder / sabotage.file
        source = file.read_text()
        assert source.count(sabotage.sound) == 1, f"{sabotage.file} has changed; bring this sabotage up to date"
        file.write_text(source.replace(sabotage.sound, sabotage.broken))
