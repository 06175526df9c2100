"""Calls to this host's daemon, on `transit.sock`."""

import json
import os
import socket
from pathlib import Path
from typing import Any

from mesh.client.folder import DataFolder
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.tools import TOOLS

_TIMEOUT_SECONDS = 45
_encode = json.JSONEncoder(ensure_ascii=False).encode


def caller_hints(**more: object) -> dict[str, object]:
    """What this process can tell the daemon about itself."""
    try:
        cwd = os.getcwd().encode(errors="replace").decode()  # noqa: PTH109
    except OSError:
        cwd = ""
    name, pane_id = os.environ.get("TRANSIT_AGENT_NAME", ""), os.environ.get("HERDR_PANE_ID", "")
    return {"name": name.encode(errors="replace").decode(), "pane_id": pane_id, "cwd": cwd, **more}


def encode_call(rid: int, method: str, params: dict[str, Any], caller: dict[str, object]) -> bytes:
    call = {"t": "call", "proto": 1, "rid": rid, "method": method, "params": params, "caller": caller}
    try:
        line = _encode(call).encode() + b"\n"
    except UnicodeEncodeError:
        raise TransitError("invalid_argument", "An argument is not valid Unicode; send it as UTF-8 text.") from None
    if len(line) > limits.FRAME_BYTES:
        message = f"The call is over 1 MiB, and a message holds at most {limits.BODY_BYTES:,} bytes; shorten it."
        raise TransitError("body_too_large", message)
    return line


def timeout_for(method: str) -> float:
    """Gives the seconds after which a daemon that has not answered counts as gone."""
    if method in TOOLS and TOOLS[method].waits:
        return _TIMEOUT_SECONDS + limits.WAIT_SECONDS_MAX
    return _TIMEOUT_SECONDS


def unwrap(answer: dict[str, Any]) -> dict[str, Any]:
    if "error" in answer:
        raise TransitError.from_dict(answer["error"])
    return answer.get("result", {})


def daemon_unavailable(folder: DataFolder) -> TransitError:
    if folder.enrolment.exists():
        step = f"start `transit {'serve' if folder.hub_record.exists() else 'daemon'}` and retry"
    else:
        step = "start a mesh with `transit serve`, or join one with `transit enroll`"
    return TransitError("daemon_unavailable", f"No Transit daemon answers in {folder.root}; {step}.")


def exchange(path: Path, line: bytes, timeout: float) -> dict[str, Any]:
    """Sends one line to a local socket and reads one back. Raises OSError where nobody answers."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        connection.connect(os.path.realpath(path))
        connection.sendall(line)
        answer = connection.makefile("rb").readline()
    if not answer.endswith(b"\n"):
        raise ConnectionResetError
    return json.loads(answer)


def call_daemon(folder: DataFolder, method: str, params: dict[str, Any] | None = None, **hints: object) -> Any:
    """Calls a tool, or `status`, as this process."""
    line = encode_call(1, method, params or {}, caller_hints(**hints))
    try:
        return unwrap(exchange(folder.daemon_socket, line, timeout_for(method)))
    except OSError:
        raise daemon_unavailable(folder) from None
