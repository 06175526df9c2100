"""Calls to this host's daemon, on `transit.sock`."""

import contextlib
import json
import os
import re
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from mesh.client.folder import DataFolder
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.tools import TOOLS

_TIMEOUT_SECONDS = 45
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def caller_hints(**more: object) -> dict[str, object]:
    """What this process can tell the daemon about itself."""
    try:
        cwd = os.getcwd()  # noqa: PTH109
    except OSError:
        cwd = ""
    known = {
        "name": os.environ.get("TRANSIT_AGENT_NAME", ""),
        "pane_id": os.environ.get("HERDR_PANE_ID", ""),
        "tmux_wake": os.environ.get("TRANSIT_TMUX_WAKE", ""),
        "cwd": cwd,
    }
    # Neither a variable nor a folder's name need be valid Unicode.
    return {**{key: text.encode(errors="replace").decode() for key, text in known.items()}, **more}


def encode_call(rid: int, method: str, params: dict[str, Any], caller: dict[str, object], **more: object) -> bytes:
    return encode_line(
        {"t": "call", "proto": 1, "rid": rid, "method": method, "params": params, "caller": caller, **more}
    )


def encode_line(request: dict[str, Any]) -> bytes:
    """Refuses what a daemon could not read."""
    try:
        line = _encode(request).encode() + b"\n"
    except UnicodeEncodeError:
        raise invalid("An argument is not valid Unicode; send it as UTF-8 text.") from None
    except (ValueError, RecursionError):
        raise invalid("An argument is a number that is not finite, or is nested too deeply; correct it.") from None
    if len(line) > limits.FRAME_BYTES:
        message = f"The call is over 1 MiB, and a message holds at most {limits.BODY_BYTES:,} bytes; shorten it."
        raise TransitError("body_too_large", message)
    return line


def timeout_for(method: str, params: dict[str, Any]) -> float:
    """Gives the seconds after which a daemon that has not answered counts as gone."""
    if (method in TOOLS and TOOLS[method].moves_files) or params.get("files"):
        return limits.FILE_CALL_SECONDS
    seconds = _TIMEOUT_SECONDS
    if method in TOOLS and TOOLS[method].waits:
        seconds += limits.WAIT_SECONDS_MAX
    if method in TOOLS and TOOLS[method].bulky:
        seconds += limits.SLOW_ANSWER_SECONDS
    if method in TOOLS and TOOLS[method].asks_host:
        seconds += limits.HOST_CALL_SECONDS
    return seconds


def unwrap(answer: dict[str, Any]) -> dict[str, Any]:
    if "error" in answer:
        raise naming_what_is_old(TransitError.from_dict(answer["error"]), "restart the daemon, to upgrade it")
    return answer.get("result", {})


def naming_what_is_old(error: TransitError, step: str) -> TransitError:
    """A peer that lacks a tool or an argument of this version's catalogue is an older one, and the caller not wrong."""
    if not (lack := re.match(r"There is no tool '(\w+)'|(\w+) has no argument '(\w+)'", error.message)):
        return error
    tool = TOOLS.get(lack[1] or lack[2])
    if not tool or (lack[3] and lack[3] not in [argument.name for argument in tool.arguments]):
        return error
    return invalid(f"{lack[0]} in the version that answered, which is older than this one; {step}.")


class Obstacle(NamedTuple):
    cause: str
    step: str


def obstacle_to(folder: DataFolder, failure: OSError) -> Obstacle | None:
    """Explains a failure to reach the daemon that lies with this process, and says nothing of the daemon."""
    if isinstance(failure, FileNotFoundError | NotADirectoryError | ConnectionError | TimeoutError):
        return None
    cause = f"This process cannot connect to {folder.daemon_socket} ({failure.strerror or failure})"
    if isinstance(failure, PermissionError):
        return Obstacle(cause, "if it is in a sandbox, allow that socket or run it outside, and else check its user")
    return Obstacle(cause, "mend that and retry")


def daemon_unavailable(folder: DataFolder, failure: OSError | None = None) -> TransitError:
    """Says why the daemon gave no answer. `failure` is the system's word on that, if it had one."""
    if failure and (obstacle := obstacle_to(folder, failure)):
        return TransitError("daemon_unavailable", f"{obstacle.cause}; {obstacle.step}.", errno=failure.errno)
    if folder.enrolment.exists():
        step = f"start `transit {'serve' if folder.hub_record.exists() else 'daemon'}` and retry"
    else:
        step = "start a mesh with `transit serve`, or join one with `transit enroll`"
    return TransitError("daemon_unavailable", f"No Transit daemon answers in {folder.root}; {step}.")


def exchange(path: Path, line: bytes, timeout: float) -> dict[str, Any]:
    """Sends one line to a local socket and reads one back. Raises OSError where nobody answers."""
    with socket.socket(socket.AF_UNIX) as connection:
        return exchange_on(connection, path, line, timeout)


def call_daemon(
    folder: DataFolder,
    method: str,
    params: dict[str, Any] | None = None,
    show: Callable[[Any], object] | None = None,
    **hints: object,
) -> Any:
    """Calls a tool, or `status`, as this process. With `show`, a wait closes its entries only once that has run."""
    line = encode_call(1, method, params or {}, caller_hints(**hints), confirms=bool(show))
    with contextlib.ExitStack() as stack:
        try:
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))  # A sandbox may forbid even this.
            result = unwrap(exchange_on(connection, folder.daemon_socket, line, timeout_for(method, params or {})))
        except OSError as failure:
            raise daemon_unavailable(folder, failure) from None
        if show:
            show(result)
            with contextlib.suppress(OSError):
                connection.sendall(b'{"t":"shown","rid":1}\n')
    return result


def exchange_on(connection: socket.socket, path: Path, line: bytes, timeout: float) -> dict[str, Any]:
    connection.settimeout(timeout)
    connection.connect(os.path.realpath(path))
    connection.sendall(line)
    with connection.makefile("rb") as stream:
        answer = stream.readline()
    if not answer.endswith(b"\n"):
        raise ConnectionResetError
    return json.loads(answer)
