"""Breaks a mesh under load, then checks every promise. It ends with status 1 if one was broken."""

import argparse
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.checker import check
from tests.chaos.faults import Nemesis
from tests.chaos.load import Load
from tests.chaos.sabotage import SABOTAGES
from tests.chaos.world import World

_QUIET_SECONDS = 45  # longer than any lease or timeout, so that what has not moved by then never will
_OWED = """
SELECT (SELECT count(*) FROM mesh_message), (SELECT count(*) FROM mesh_settlement WHERE post = 'pending'), count(*)
FROM mesh_delivery d JOIN mesh_agent a ON a.id = d.agent_id WHERE d.open AND a.kind = 'fleet'"""


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="sqlite")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200, help="go on until this many faults")
    parser.add_argument("--messages", type=int, default=100_000, help="and this many messages")
    parser.add_argument("--seconds", type=float, help="or else for this long")
    parser.add_argument("--rate", type=float, default=500, help="messages a second, at most")
    parser.add_argument("--pause", type=float, default=3, help="mean seconds between faults")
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
        load, started = Load(world.agents, world.guests, world.source, options.rate), time.monotonic()
        world.callback(load.close)

        def log(text):
            print(f"{time.strftime('%H:%M:%S')} {load.acknowledged:>7,} sent  {text}", flush=True)

        def is_enough():
            if options.seconds:
                return time.monotonic() - started >= options.seconds
            return nemesis.inflicted.total() >= options.faults and load.acknowledged >= options.messages

        telling = {kind for sabotage in sabotages for kind in sabotage.faults}
        faults = [fault for fault in world.faults if not telling or fault.kind in telling]
        nemesis = Nemesis(faults, options.seed, options.pause, log)
        broken_off = []
        try:
            while not (is_enough() or load.surprises or nemesis.surprises):
                nemesis.strike()
        except KeyboardInterrupt:
            broken_off.append("the run was interrupted")
        finally:
            load.stop()
            nemesis.relent()
        seconds = time.monotonic() - started
        _let_settle(world, load)
        broken = check(world.query, load, world.chat.posts())
        stuck = [] if load.has_stopped() else ["a send never returned"]
        if surprises := load.surprises + nemesis.surprises + broken_off + stuck:
            broken["unexpected"] = surprises
        _report(world, load, nemesis, seconds, broken)
        if broken and not sabotages:
            world.keep_logs(logs := Path(tempfile.mkdtemp(prefix="transit-chaos-")))
            print(f"The processes' logs are in {logs}")
    return broken


def _let_settle(world, load):
    last, moved_at = None, time.monotonic()
    while time.monotonic() - moved_at < _QUIET_SECONDS:
        [(messages, posts, entries)] = world.query(_OWED)
        state = (messages, posts, entries, sum(len(player.arrivals) for player in (*world.agents, *world.guests)))
        if state != last:
            last, moved_at = state, time.monotonic()
        elif load.has_stopped() and not (posts or entries or "lost" in check(world.query, load, world.chat.posts())):
            return
        time.sleep(2)


def _report(world, load, nemesis, seconds, broken):
    arrivals = [(each.address, arrival.id) for each in (*world.agents, *world.guests) for arrival in each.arrivals]
    kinds = ", ".join(f"{kind} {count}" for kind, count in sorted(nemesis.inflicted.items()))
    outcomes = world.query("SELECT post, count(*) FROM mesh_settlement GROUP BY post ORDER BY post")
    print(f"{nemesis.inflicted.total()} faults in {seconds:.0f} s: {kinds}")
    print(f"{load.acknowledged:,} messages acknowledged; {len(set(arrivals)):,} deliveries arrived", end=", ")
    print(f"{len(arrivals) - len(set(arrivals)):,} repeats under the same id; replies: {dict(outcomes)}")
    for kind, evidence in broken.items():
        print(f"BROKEN, {kind}: {len(evidence):,}", *(f"  {line}" for line in evidence[:5]), sep="\n")
    if not broken:
        print("None lost, none twice, none out of order, no gap, no second reply.", flush=True)


sys.exit(main())
