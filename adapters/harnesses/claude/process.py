"""The `claude` process that started this one, and what it says about itself."""

import contextlib
import itertools
import json
import os
import re
from pathlib import Path
from typing import NamedTuple

import psutil

from adapters.harnesses.claude import SPEC
from adapters.harnesses.relaying.process import HarnessProcess, not_started_by
from mesh.client.processes import command_words, executable, program_names

_SHELLS = frozenset({"sh", "ash", "bash", "dash", "zsh", "ksh", "fish", "env"})
_KIND_OF_DIALOG = re.compile(r"[a-zA-Z]+( [a-zA-Z]+){0,2}")  # Anything else might quote a command.


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR", "").strip() or "~/.claude").expanduser().absolute()


class Shown(NamedTuple):
    busy: bool
    dialog: str = ""  # what it waits for, such as `permission prompt`


class ClaudeProcess(HarnessProcess):
    @classmethod
    def above(cls) -> "ClaudeProcess":
        ancestors = [process for process in psutil.Process().parents() if process.pid != 1]
        claimed = [process for process in ancestors if str(process.pid) == os.environ.get("CLAUDE_PID")]
        for process in ancestors:
            names = program_names(process)
            is_claude = any(name.startswith("claude") for name in names) or SPEC.is_a_version(executable(process))
            if (process in claimed or is_claude) if claimed else not names <= _SHELLS:
                return cls(process)
        raise not_started_by(SPEC)

    def inbox_socket(self) -> Path | None:
        return self.socket_in("CLAUDE_CODE_MESSAGING_SOCKET")

    def waits_for_hooks(self) -> bool:
        """Whether it is a run of one prompt, which waits even for an `asyncRewake` hook to end."""
        words = command_words(self._process)
        headless = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "cli") != "cli" or bool({"-p", "--print"} & set(words))
        return headless and ("--input-format", "stream-json") not in itertools.pairwise(words)

    def shown(self) -> Shown | None:
        """What its window shows, if it has one. No hook tells of an interrupted turn or an open dialog."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            window = json.loads((config_folder() / "sessions" / f"{self.pid}.json").read_bytes())
            if window["status"] == "waiting":
                words = str(window.get("waitingFor") or "")
                return Shown(busy=True, dialog=words if _KIND_OF_DIALOG.fullmatch(words) else "dialog")
            return Shown(busy=window["status"] == "busy")
        return None
