"""What systemd and launchd have in common."""

import hashlib
import os
import shlex
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

from mesh.client.folder import DataFolder
from mesh.protocol.errors import TransitError

RESTART_SECONDS = 5
_TIMEOUT_SECONDS = 120
_DEFAULT_FOLDER = ".local/share/transit"


class Manager(ABC):
    """Looks after the one service of a data folder."""

    title: str

    def __init__(self, folder: DataFolder) -> None:
        self.folder = folder
        suffix = hashlib.sha256(os.fsencode(os.path.realpath(folder.root))).hexdigest()[:8]
        self.name = "transit" if folder.root == Path.home() / _DEFAULT_FOLDER else f"transit-{suffix}"

    @property
    @abstractmethod
    def path(self) -> Path: ...

    @abstractmethod
    def definition(self, command: list[str], environment: dict[str, str]) -> str:
        """The text of the file at `path`."""

    @abstractmethod
    def is_available(self) -> bool:
        """False in a container, for one, where a definition can be written but not started."""

    @abstractmethod
    def is_running(self) -> bool: ...

    @abstractmethod
    def start(self) -> None:
        """Starts it now and at every login. One that runs already is started anew."""

    @abstractmethod
    def stop(self) -> None:
        """Stops it now and for good."""

    @abstractmethod
    def log_command(self) -> str: ...

    def advice(self) -> list[str]:
        return []


def run(*command: str) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        problem = str(error)
    else:
        if done.returncode == 0:
            return done.stdout
        problem = done.stderr.strip() or f"status {done.returncode}"
    raise TransitError("not_set_up", f"`{shlex.join(command)}` failed ({problem}); correct that and retry.")


def ask(*command: str) -> str | None:
    """The output, or None where the command fails."""
    try:
        return run(*command)
    except TransitError:
        return None
