"""Says again what a release's programs said, and checks that each answer still comes."""

import contextlib
from collections import defaultdict

from tests.compatibility.comparison import Comparison
from tests.compatibility.lines import Lines


def replay(stage, release, steps):
    manifest = release.read(release.manifest)
    comparison, early = Comparison(manifest["tokens"], manifest["stored_at"]), defaultdict(list)
    with contextlib.closing(Lines(stage)) as lines:
        for number, step in steps:
            line = lines[step["on"]]
            if "sent" in step:
                line.send(stage.local(comparison.translate(step["sent"])))
            elif found := _await(step["got"], lambda: stage.neutral(line.receive()), early[step["on"]], comparison):  # noqa: B023
                raise AssertionError(f"{release.transcript}, line {number}:\n" + "\n".join(found))


def _await(recorded, receive, early, comparison):
    """The differences. Frames may come in another order than they did, and new ones among them."""
    if "t" not in recorded:
        return comparison.differences(recorded, receive())
    found = [f"no {recorded['t']} frame came"]
    for frame in _arrivals(early, receive):
        if frame["t"] == recorded["t"] and frame.get("rid") == recorded.get("rid"):
            if not (found := comparison.differences(recorded, frame)):
                early.remove(frame)
                break
            if recorded["t"] not in ("deliver", "briefing"):  # only of these may the right one yet follow
                break
    return found


def _arrivals(early, receive):
    yield from list(early)
    with contextlib.suppress(TimeoutError):
        while True:
            early.append(receive())
            yield early[-1]
