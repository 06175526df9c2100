"""Tells the agent of a pane from a second harness that it started, which inherits the pane's environment."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from pathlib import PurePath

import psutil

from mesh.daemon.processes import Ancestor

NATIVE_HARNESSES = frozenset({"claude", "codex", "omp", "opencode", "pi"})
_OTHER_PROGRAMS = frozenset({"amp", "cline", "copilot", "cursor-agent", "droid", "gemini", "kimi", "kiro-cli", "qwen"})
_INTERPRETERS = ("bun", "node", "python")


def is_panes_own(harness: str, ancestors: Sequence[Ancestor]) -> bool:
    """Whether no harness but the pane's own is among these processes, which are given nearest first."""
    programs = [_programs(ancestor) for ancestor in ancestors]
    # npm starts a harness's binary from a script of the same name, and that pair is one harness.
    launchers = sum(
        child.is_harness and parent.is_harness and len(binary) == 1 and script[1:] == binary
        for (child, binary), (parent, script) in pairwise(zip(ancestors, programs, strict=True))
    )
    native = sum(ancestor.is_harness for ancestor in ancestors) - launchers
    others = (_OTHER_PROGRAMS | {harness}) - NATIVE_HARNESSES
    # Several of the others start themselves a second time, as their own child.
    other = sum(is_other for is_other, _ in groupby(not others.isdisjoint(names) for names in programs))
    return native <= 1 and not other if harness in NATIVE_HARNESSES else other <= 1 and not native


def _programs(ancestor: Ancestor) -> list[str]:
    """The name of the program, followed by that of its script if it is an interpreter."""
    try:
        words = [word for word in psutil.Process(ancestor.process.pid).cmdline() if not word.startswith("-")]
    except psutil.Error:
        return []
    names = [PurePath(word).stem.lstrip(".") for word in words[:2]]
    return names if names and names[0].startswith(_INTERPRETERS) else names[:1]
