"""A launchd agent."""

import os
import plistlib
import shlex
import time
from pathlib import Path

from adapters.services.manager import RESTART_SECONDS, Manager, ask, run

_STOP_SECONDS = 20


class Launchd(Manager):
    title = "launchd"

    @property
    def path(self) -> Path:
        return Path.home() / "Library/LaunchAgents" / f"{self._label}.plist"

    def definition(self, command: list[str], environment: dict[str, str]) -> str:
        agent = {
            "Label": self._label,
            "ProgramArguments": command,
            "EnvironmentVariables": environment,
            "RunAtLoad": True,
            "KeepAlive": True,
            "ProcessType": "Interactive",  # Otherwise launchd throttles its processor time and its disk.
            "ThrottleInterval": RESTART_SECONDS,
            "ExitTimeOut": _STOP_SECONDS,
            "StandardOutPath": str(self._log),
            "StandardErrorPath": str(self._log),
        }
        return plistlib.dumps(agent).decode()

    def is_available(self) -> bool:
        return ask("launchctl", "print", self._domain) is not None

    def is_running(self) -> bool:
        return "state = running" in (self._description() or "")

    def start(self) -> None:
        self.stop()
        self._log.parent.mkdir(parents=True, exist_ok=True)
        run("launchctl", "bootstrap", self._domain, str(self.path))

    def stop(self) -> None:
        # `bootout` returns before the agent is gone, and `bootstrap` fails until it is.
        ask("launchctl", "bootout", f"{self._domain}/{self._label}")
        deadline = time.monotonic() + _STOP_SECONDS + 1
        while self._description() is not None and time.monotonic() < deadline:
            time.sleep(0.2)

    def log_command(self) -> str:
        return shlex.join(["tail", str(self._log)])

    def _description(self) -> str | None:
        return ask("launchctl", "print", f"{self._domain}/{self._label}")

    @property
    def _label(self) -> str:
        return f"local.{self.name}"

    @property
    def _domain(self) -> str:
        return f"gui/{os.getuid()}"

    @property
    def _log(self) -> Path:
        return Path.home() / "Library/Logs" / f"{self.name}.log"
