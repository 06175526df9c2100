"""The Codex process that runs the threads, and the windows that show them."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import psutil

from adapters.harnesses.codex import SPEC
from mesh.client.processes import command_line, command_words, environment, is_alive, program_names
from mesh.client.system import started_at
from mesh.protocol.errors import TransitError

_LOCKS = "thread-writer-locks"
_WINDOWLESS_COMMANDS = frozenset({"app-server", "exec", "e", "queue", "review", "mcp", "login"})
_OTHER_SERVER = frozenset({"--no-daemon", "--remote"})


class Window(NamedTuple):
    process: psutil.Process
    name: str  # its TRANSIT_AGENT_NAME
    resumes: bool = False

    def is_open(self) -> bool:
        return is_alive(self.process)


class CodexProcess:
    """Either a window that runs its own threads, or a server that runs those of many windows and outlives them."""

    def __init__(self, process: psutil.Process) -> None:
        self._process = process
        self.pid = process.pid
        self.started = started_at(process)
        self.program = process.exe()
        self.is_server = SPEC.shared_server_argument in command_line(process)

    @classmethod
    def above(cls) -> "CodexProcess":
        parent = psutil.Process(os.getppid())
        if not any(name.startswith("codex") for name in program_names(parent)):
            raise TransitError("no_identity", "Codex did not start this; run `transit install codex` instead.")
        return cls(parent)

    def loaded_threads(self) -> dict[str, Path] | None:
        """Each thread's id and CODEX_HOME; None once Codex has ended. It tells an MCP server neither, but it
        holds a lock file for each thread."""
        if os.getppid() != self.pid:
            return None
        try:
            paths = [Path(file.path) for file in self._process.open_files() if _LOCKS in file.path]
        except psutil.Error:
            return None
        return {path.stem: path.parent.parent for path in paths if not path.name.startswith(".")}

    def windows_in(self, folder: str | None, home: Path) -> list[Window]:
        """Those in the folder, or with None, those anywhere."""
        if not self.is_server:
            return [Window(self._process, os.environ.get("TRANSIT_AGENT_NAME", ""))]
        candidates = (process for process in psutil.process_iter() if "codex" in program_names(process))
        return [window for process in candidates if (window := _as_window(process, folder, home))]


def home_in(variables: Mapping[str, str]) -> Path:
    """Gives the folder that Codex uses in a process with these variables."""
    return Path(variables.get("CODEX_HOME") or f"{variables.get('HOME')}/.codex")


def _as_window(process: psutil.Process, folder: str | None, home: Path) -> Window | None:
    with contextlib.suppress(psutil.Error):
        words = command_words(process)
        if not words or _WINDOWLESS_COMMANDS.intersection(words[1:2]) or _OTHER_SERVER.intersection(words):
            return None
        env = environment(process)
        chosen = [words[index + 1] for index, word in enumerate(words[:-1]) if word in ("-C", "--cd")]
        is_there = folder is None or Path(process.cwd(), *chosen).resolve() == Path(folder).resolve()
        if is_there and home_in(env).resolve() == home:
            return Window(process, env.get("TRANSIT_AGENT_NAME", ""), resumes="resume" in words)
    return None
