"""Processes, as the daemon needs to know them: by pid and start time, with their ancestors."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import NamedTuple

import psutil

from mesh.client.processes import command_line, environment, executable, is_alive, program_names
from mesh.client.system import start_stamp
from mesh.protocol.adapters.harnesses import HarnessSpec

INTERPRETERS = ("bash", "bun", "dash", "deno", "node", "python", "sh", "zsh")

_DEEPEST = 64
_SCRIPT_SUFFIXES = (".js", ".ts", ".mjs")


class Process(NamedTuple):
    """Identifies a process. The start time tells it from a later one with the same pid."""

    pid: int
    started: float

    @classmethod
    def with_pid(cls, pid: int) -> "Process | None":
        try:
            return cls(pid, start_stamp(psutil.Process(pid)))
        except psutil.Error:
            return None

    def is_running(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            return start_stamp(process) == self.started and is_alive(process)
        except psutil.Error:
            return False

    def environment(self) -> dict[str, str]:
        try:
            return environment(psutil.Process(self.pid))
        except psutil.Error:
            return {}


class Ancestor(NamedTuple):
    process: Process
    is_harness: bool
    has_adapter: bool  # It is a harness that `transit install` can connect.
    harness: str = ""  # its spec's name


class KnownHarnesses:
    """Recognises harnesses among processes, by the specs that the site hands in."""

    def __init__(self, specs: Iterable[HarnessSpec]) -> None:
        self._specs = {spec.name: spec for spec in specs}
        native = [spec for spec in self._specs.values() if spec.has_adapter]
        self._native_programs = {program for spec in native for program in spec.programs}
        self._programs = {program for spec in self._specs.values() for program in spec.programs}

    @property
    def specs(self) -> Iterable[HarnessSpec]:
        return self._specs.values()

    def spec(self, harness: str) -> HarnessSpec | None:
        return self._specs.get(harness)

    def has_adapter(self, harness: str) -> bool:
        return harness in self._specs and self._specs[harness].has_adapter

    def startable(self) -> dict[str, HarnessSpec]:
        return {name: spec for name, spec in self._specs.items() if spec.start}

    def ancestry(self, pid: int) -> list[Ancestor]:
        """Lists the process and those above it, nearest first, as far as they are this user's. Never pid 1."""
        chain: list[Ancestor] = []
        with contextlib.suppress(psutil.Error):
            while pid > 1 and len(chain) < _DEEPEST:
                process = psutil.Process(pid)
                if os.geteuid() not in process.uids()[:2]:
                    break
                found = Process(pid, start_stamp(process))
                spec = self.recognise(process)
                chain.append(Ancestor(found, bool(spec), bool(spec and spec.has_adapter), spec.name if spec else ""))
                pid = process.ppid()
        return chain

    def is_panes_own(self, harness: str, ancestors: Sequence[Ancestor]) -> bool:
        """Tells whether no harness but the pane's own is among these processes, which are given nearest first."""
        ancestors = self._without_relaunchers(ancestors)
        programs = [_programs(ancestor.process) for ancestor in ancestors]
        # A harness is often started by a script of the same name, such as npm's. That pair is one harness.
        launchers = sum(
            child.has_adapter and parent.has_adapter and script[1:] == started[-1:] and script != started
            for (child, started), (parent, script) in pairwise(zip(ancestors, programs, strict=True))
        )
        native = sum(ancestor.has_adapter for ancestor in ancestors) - launchers
        # A pane may hold a harness that has no spec. Its program is then taken to have its name.
        others = (self._programs | {harness}) - self._native_programs
        are_others = [
            (ancestor.is_harness and not ancestor.has_adapter) or not others.isdisjoint(names)
            for ancestor, names in zip(ancestors, programs, strict=True)
        ]
        # Several of the others start themselves a second time, as their own child.
        other = sum(is_other for is_other, _ in groupby(are_others))
        if self.has_adapter(harness):
            return native <= 1 and not other
        return other <= 1 and not native

    def _without_relaunchers(self, ancestors: Sequence[Ancestor]) -> list[Ancestor]:
        kept: list[Ancestor] = []
        for harness, group in groupby(ancestors, key=lambda each: each.harness):
            processes = list(group)
            spec = self._specs.get(harness)
            kept += processes[:1] if spec and spec.relaunches else processes
        return kept

    def is_shared_server(self, harness: str, process: Process) -> bool:
        """Tells whether the process runs the sessions of many windows. It has the first window's environment."""
        spec = self._specs.get(harness)
        if spec is None or not spec.shared_server_argument:
            return False
        return spec.shared_server_argument in _command_line(process)

    def recognise(self, process: psutil.Process) -> HarnessSpec | None:
        words = command_line(process) or [""]
        programs = [*program_names(process), words[0]]
        if PurePath(words[0]).name.startswith(INTERPRETERS) and "-c" not in words[:3]:
            programs += [word for word in words[1:] if not word.startswith("-")][:1]
        names = {_program_name(program) for program in programs}
        scripts = [program for program in programs if program.endswith(_SCRIPT_SUFFIXES)]
        path = executable(process)
        for spec in self._specs.values():
            runs_its_package = any(package in script for script in scripts for package in spec.packages)
            if names & set(spec.programs) or runs_its_package or spec.is_a_version(path):
                return spec
        return None


def may_be_a_person(ancestors: Iterable[Ancestor], agent_name: str) -> bool:
    """Tells whether a command in a terminal shows no sign of an agent, and so acts as the operator unasked."""
    return not agent_name.strip() and not any(ancestor.is_harness for ancestor in ancestors)


def _program_name(path: str) -> str:
    return PurePath(path).stem.lstrip(".")


def _programs(process: Process) -> list[str]:
    """Gives the name of the program, followed by that of its script if it is an interpreter."""
    names = [_program_name(word) for word in _command_line(process) if not word.startswith("-")]
    return names[:2] if names and names[0].startswith(INTERPRETERS) else names[:1]


def _command_line(process: Process) -> list[str]:
    try:
        return command_line(psutil.Process(process.pid))
    except psutil.Error:
        return []
