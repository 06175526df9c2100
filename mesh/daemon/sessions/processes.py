"""Processes, as the daemon needs to know them: by pid and start time, with their ancestors."""

import os
from collections.abc import Sequence
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import NamedTuple

import psutil

NATIVE_HARNESSES = frozenset({"claude", "codex", "omp", "opencode", "pi"})
INTERPRETERS = ("bash", "bun", "dash", "deno", "node", "python", "sh", "zsh")

_DEEPEST = 64
_HARNESS_PACKAGES = ("/claude-code/", "/pi-coding-agent/", "/opencode-ai/", "/@openai/codex")


class Process(NamedTuple):
    """The start time tells a process from a later one with the same pid."""

    pid: int
    started: float

    def is_running(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            return _started(process) == self.started and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    def variable(self, name: str) -> str:
        try:
            return psutil.Process(self.pid).environ().get(name, "")
        except psutil.Error:
            return ""


class Ancestor(NamedTuple):
    process: Process
    is_harness: bool


def ancestry(pid: int) -> list[Ancestor]:
    """The process and those above it, nearest first, as far as they are this user's. Never pid 1."""
    chain: list[Ancestor] = []
    try:
        while pid > 1 and len(chain) < _DEEPEST:
            process = psutil.Process(pid)
            if os.geteuid() not in process.uids()[:2]:
                break
            chain.append(Ancestor(Process(pid, _started(process)), _is_harness(process)))
            pid = process.ppid()
    except psutil.Error:
        pass
    return chain


def _started(process: psutil.Process) -> float:
    # On Linux the start time is derived from the boot time, which moves whenever the clock is set.
    return round(process.create_time() - (psutil.boot_time() if psutil.LINUX else 0), 2)


def _is_harness(process: psutil.Process) -> bool:
    words = process.cmdline() or [""]
    programs = [process.name(), words[0]]
    if PurePath(words[0]).name.startswith(INTERPRETERS) and "-c" not in words[:3]:
        programs += [word for word in words[1:] if not word.startswith("-")][:1]
    return any(
        PurePath(program).stem.lstrip(".") in NATIVE_HARNESSES
        or (program.endswith((".js", ".ts", ".mjs")) and any(package in program for package in _HARNESS_PACKAGES))
        for program in programs
    )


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
