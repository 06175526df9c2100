"""Tells the agent of a pane from a second harness that it started, which inherits the pane's environment."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from pathlib import PurePath

import psutil

from mesh.daemon.processes import INTERPRETERS, NATIVE_HARNESSES, Ancestor, Process

_OTHER_PROGRAMS = frozenset({"amp", "cline", "copilot", "cursor-agent", "droid", "gemini", "kimi", "kiro-cli", "qwen"})


def is_panes_own(harness: str, ancestors: Sequence[Ancestor]) -> bool:
    """Whether no harness but the pane's own is among these processes, which are given nearest first."""
    programs = [_programs(ancestor.process) for ancestor in ancestors]
    # A harness is often started by a script of the same name, npm's or a version manager's. That pair is one harness.
    launchers = sum(
        child.is_harness and parent.is_harness and script[1:] == started[-1:] and script != started
        for (child, started), (parent, script) in pairwise(zip(ancestors, programs, strict=True))
    )
    native = sum(ancestor.is_harness for ancestor in ancestors) - launchers
    others = (_OTHER_PROGRAMS | {harness}) - NATIVE_HARNESSES
    # Several of the others start themselves a second time, as their own child.
    other = sum(is_other for is_other, _ in groupby(not others.isdisjoint(names) for names in programs))
    return native <= 1 and not other if harness in NATIVE_HARNESSES else other <= 1 and not native


def is_shared_server(process: Process) -> bool:
    """Codex runs the sessions of all its windows in one process, which has the first window's environment."""
    return "app-server" in _command_line(process)


def _programs(process: Process) -> list[str]:
    """The name of the program, followed by that of its script if it is an interpreter."""
    names = [PurePath(word).stem.lstrip(".") for word in _command_line(process) if not word.startswith("-")]
    return names[:2] if names and names[0].startswith(INTERPRETERS) else names[:1]


def _command_line(process: Process) -> list[str]:
    try:
        return psutil.Process(process.pid).cmdline()
    except psutil.Error:
        return []
