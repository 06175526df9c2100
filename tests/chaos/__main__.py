"""Breaks a mesh under load, then checks every promise. It ends with status 1 if one was broken."""

import argparse
import json
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.checker import check
from tests.chaos.load import Load
from tests.chaos.nemesis import Nemesis
from tests.chaos.sabotage import SABOTAGES
from tests.chaos.world import World

_QUIET_SECONDS = 45  # longer than any lease or timeout, so that what has not moved by then never will
_OWED = """
SELECT (SELECT count(*) FROM mesh_message), (SELECT count(*) FROM mesh_outboundpost WHERE outcome = 'pending'),
       (SELECT count(*) FROM mesh_delivery WHERE open) + (SELECT count(*) FROM mesh_request WHERE state = 'open')"""


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="sqlite")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=250, help="go on until this many faults")
    parser.add_argument("--seconds", type=float, help="or else for this long")
    parser.add_argument("--rate", type=float, default=80, help="messages a second, at most, apart from bursts")
    parser.add_argument("--pause", type=float, default=0.4, help="mean seconds between draws of a fault")
    parser.add_argument("--kinds", nargs="+", default=(), metavar="KIND", help="only faults whose kind starts so")
    parser.add_argument("--prove", nargs="*", choices=SABOTAGES, help="take guarantees out; the checker must notice")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if options.prove is None:
        return 1 if run(options) else 0
    names = options.prove or SABOTAGES
    missed = [name for name in names if SABOTAGES[name].verdict not in run(options, [SABOTAGES[name]])]
    print(f"The checker missed: {', '.join(missed)}" if missed else "The checker caught every sabotage.")
    return 1 if missed else 0


def run(options, sabotages=()):
    print(f"Chaos on {options.database}, seed {options.seed}" + (", with a guarantee taken out" if sabotages else ""))
    with World() as world:
        world.build(options.database, sabotages)
        load, started = Load(world, options.rate), time.monotonic()
        world.callback(load.close)

        def is_enough():
            if options.seconds:
                return time.monotonic() - started >= options.seconds and not nemesis.untried_kinds
            return nemesis.inflicted.total() >= options.faults

        kinds = (*options.kinds, *(kind for sabotage in sabotages for kind in sabotage.faults))
        faults = [fault for fault in world.faults if not kinds or fault.kind.startswith(kinds)]
        nemesis = Nemesis(faults, world.targets, options.seed, options.pause, world.log)
        surprises = []
        try:
            while not (is_enough() or load.surprises or nemesis.surprises):
                nemesis.strike()
        except KeyboardInterrupt:
            surprises.append("the run was interrupted")
        finally:
            nemesis.relent()
            load.stop()
        seconds = time.monotonic() - started
        played = _bring_everybody_back(world, surprises)
        broken = _check_once_settled(world, load, played)
        if not load.has_stopped():
            surprises.append("a send never returned")
        if surprises := load.surprises + nemesis.surprises + surprises:
            broken["unexpected"] = surprises
        _report(world, load, nemesis, seconds, broken)
        if broken and not sabotages:
            world.keep_evidence(folder := Path(tempfile.mkdtemp(prefix="transit-chaos-")))
            (folder / "broken.json").write_text(json.dumps(broken, indent=2))
            print(f"All findings, the transcripts, the logs and the databases' files are in {folder}")
    return broken


def _bring_everybody_back(world, surprises):
    """Resumes every session that can return, and gives the address that each agent's session then has."""
    played, deadline = {}, time.monotonic() + _QUIET_SECONDS

    def ask(agents):
        for agent in agents:
            try:
                played[agent] = agent.agreed_address(max(deadline - time.monotonic(), 5))
            except Exception as failure:
                surprises.append(f"{agent} did not come back: {failure!r}")

    ask(world.agents)  # Once hub and hosts agree, the ledger says which releases hold.
    for temps in world.temps:
        temps.resume_unreleased()
        ask(temp for temp in temps.all if temp.conversation.is_live and not temp.heir)
    return played


def _check_once_settled(world, load, played):
    last, moved_at = None, time.monotonic()
    while time.monotonic() - moved_at < _QUIET_SECONDS:
        [(messages, posts, entries)] = world.query(_OWED)
        state = (messages, posts, entries, sum(len(player.arrivals) for player in world.players))
        if state != last:
            last, moved_at = state, time.monotonic()
        elif load.has_stopped() and not (posts or entries) and "lost" not in (broken := check(world, played)):
            return broken
        time.sleep(1)
    return check(world, played)


def _report(world, load, nemesis, seconds, broken):
    arrivals = [(player, arrival.id) for player in world.players for arrival in player.arrivals]
    kinds = "; ".join(f"{kind} {count}" for kind, count in sorted(nemesis.inflicted.items()))
    outcomes = world.query("SELECT outcome, count(*) FROM mesh_outboundpost GROUP BY outcome ORDER BY outcome")
    reasons = world.query("SELECT reason, count(*) FROM mesh_delivery WHERE state = 'dead' GROUP BY reason")
    stored = {body for (body,) in world.query("SELECT body FROM mesh_message")}
    gone = sum(send.is_acknowledged and send.body not in stored for send in world.history.sends)
    print(f"{nemesis.inflicted.total()} faults in {seconds:.0f} s: {kinds}")
    print(f"{load.acknowledged:,} messages acknowledged, of which {gone:,} are not in the ledger")
    print(
        f"{len(set(arrivals)):,} deliveries arrived, {len(arrivals) - len(set(arrivals)):,} repeats under the same id"
    )
    print(f"Requests: {dict(world.query('SELECT state, count(*) FROM mesh_request GROUP BY state'))}")
    print(f"Dead letters: {dict(reasons)}; replies: {dict(outcomes)}")
    for kind, evidence in broken.items():
        print(f"BROKEN, {kind}: {len(evidence):,}", *(f"  {line}" for line in evidence[:8]), sep="\n")
    if not broken:
        print("Every promise was kept, and only restores and rollbacks took anything back.", flush=True)


sys.exit(main())
