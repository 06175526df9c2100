"""Processes, as the daemon needs to know them: by pid and start time, with their ancestors."""

import os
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
