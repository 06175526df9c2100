"""A systemd user unit."""

import os
import re
from pathlib import Path

from adapters.harnesses.installing.installer import folder_from
from adapters.services.manager import RESTART_SECONDS, Manager, ask, run

_SYSTEMCTL = ("systemctl", "--user")
_UNIT = """\
# Written by `transit service install`. Put changes of your own in `systemctl --user edit {name}`.
[Unit]
Description=Transit, a message mesh for AI agents
StartLimitIntervalSec=0

[Service]
ExecStart={command}
{environment}
Restart=always
RestartSec={pause}
# The hub stops its own children, in order.
KillMode=mixed

[Install]
WantedBy=default.target
"""


class Systemd(Manager):
    title = "systemd"

    @property
    def path(self) -> Path:
        return folder_from("XDG_CONFIG_HOME", "~/.config") / "systemd/user" / f"{self.name}.service"

    def definition(self, command: list[str], environment: dict[str, str]) -> str:
        program, *arguments = command
        words = [program, *(argument.replace("$", "$$") for argument in arguments)]
        return _UNIT.format(
            name=self.name,
            command=" ".join(map(_quote, words)),
            environment="\n".join(f"Environment={_quote(f'{name}={value}')}" for name, value in environment.items()),
            pause=RESTART_SECONDS,
        )

    def is_available(self) -> bool:
        return ask(*_SYSTEMCTL, "show", "--property=Version") is not None

    def is_running(self) -> bool:
        return ask(*_SYSTEMCTL, "is-active", self.path.name) is not None

    def start(self) -> None:
        run(*_SYSTEMCTL, "daemon-reload")
        run(*_SYSTEMCTL, "enable", self.path.name)
        run(*_SYSTEMCTL, "restart", self.path.name)

    def stop(self) -> None:
        run(*_SYSTEMCTL, "disable", "--now", self.path.name)

    def log_command(self) -> str:
        return f"journalctl --user -u {self.name}"

    def advice(self) -> list[str]:
        lingers = ask("loginctl", "show-user", str(os.getuid()), "--property=Linger", "--value")
        return [] if lingers == "yes\n" else ["To keep it running while you are logged out: loginctl enable-linger"]


def _quote(word: str) -> str:
    escaped = re.sub(r'["\\\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02x}", word.replace("%", "%%"))
    return word if re.fullmatch(r"[\w@+=:,./-]+", word) else f'"{escaped}"'
