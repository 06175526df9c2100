"""Who may start what on this host. The daemon judges every call by its own settings, whatever the hub has checked."""

from pathlib import Path
from typing import Any

from mesh.client.config import items_of
from mesh.daemon.sessions.model import LocalAgent, Start
from mesh.protocol.addresses import GUEST_HOST, OPERATOR
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.sockets.host_calls import HostCall
from mesh.protocol.text import check_text, one_line


class Policy:
    """Judges host calls by the settings `spawn_folders`, `spawn_by` and `spawn_limit`."""

    def __init__(self, config: dict[str, Any], host: str) -> None:
        self._host = host
        self.folders = items_of(config["spawn_folders"])
        self._starters = [
            each if "@" in each or each == "*" else f"{each}@{host}" for each in items_of(config["spawn_by"])
        ]
        self._limit = config["spawn_limit"]

    def check_starter(self, caller: str) -> None:
        if not self.folders:
            raise _forbidden(f"{self._host} starts no agents; ask its owner to set TRANSIT_SPAWN_FOLDERS there.")
        is_listed = "*" in self._starters or caller in self._starters
        if caller != OPERATOR and (not is_listed or caller.endswith(f"@{GUEST_HOST}")):
            raise _forbidden(f"{caller} is not in the TRANSIT_SPAWN_BY of {self._host}; ask that host's owner.")

    def allowed_folder(self, typed: str) -> str:
        """Gives the folder with its links resolved. It need not exist, so that an error tells nothing of the disk."""
        try:
            folder = Path(typed).expanduser().resolve()
            is_allowed = any(folder.is_relative_to(Path(each).expanduser().resolve()) for each in self.folders)
        except (OSError, RuntimeError, ValueError):
            raise invalid(f"{one_line(typed)} is no usable path on {self._host}; correct it.") from None
        if not is_allowed:
            raise _forbidden(
                f"{one_line(typed)} is outside the TRANSIT_SPAWN_FOLDERS of {self._host}; "
                f"choose a folder under {' or '.join(self.folders)}."
            )
        check_text(str(folder), "The folder's path")
        return str(folder)

    def check_name(self, name: str, agent: LocalAgent | None, caller: str) -> None:
        """`agent` has the name, or is where it forwards to. Whoever takes the name gets the mail that is sent to it."""
        if agent and agent.status != "offline" and (agent.name == name or agent.is_started):
            raise TransitError("name_taken", f"{agent.name}@{self._host} is running; write to it, or use another name.")
        if agent and not agent.start and caller != OPERATOR:
            raise TransitError("name_taken", f"{name}@{self._host} is somebody else's agent; choose another name.")

    def check_room(self, running: int) -> None:
        if running >= self._limit:
            message = f"{self._host} is at its TRANSIT_SPAWN_LIMIT of {self._limit} started agents; stop one first."
            raise TransitError("rate_limited", message)

    def check_stopper(self, start: Start, call: HostCall) -> None:
        if call.caller != OPERATOR and start.starter_id not in call.caller_ids:
            raise _forbidden("Only its starter or the operator may stop that agent; ask one of them.")

    def check_viewer(self, call: HostCall) -> None:
        if call.caller != OPERATOR:
            raise _forbidden("Only the operator may see an agent's window; ask the operator.")


def _forbidden(message: str) -> TransitError:
    return TransitError("forbidden", message)
