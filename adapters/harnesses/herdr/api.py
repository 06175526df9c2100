"""Herdr's socket: one request and one answer for each connection."""

import asyncio
import os
from pathlib import Path
from typing import Any

import msgspec

from mesh.protocol.limits import MIB

_TIMEOUT_SECONDS = 5
_LARGEST_ANSWER = 4 * MIB

# Transit's own codes, beside Herdr's.
NOT_RUNNING = "herdr_not_running"  # the request was not sent
NO_ANSWER = "herdr_no_answer"  # it was sent, and may have been carried out


class HerdrError(Exception):
    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(message or code)
        self.code = code


class _Refusal(msgspec.Struct):
    code: str
    message: str = ""


class _Answer(msgspec.Struct):
    result: dict[str, Any] = {}
    error: _Refusal | None = None


def socket_path(configured: str | None) -> Path:
    """Transit's setting, or else where Herdr itself would look."""
    if chosen := configured or os.environ.get("HERDR_SOCKET_PATH"):
        return Path(chosen).expanduser()
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "herdr"
    session = os.environ.get("HERDR_SESSION") or "default"
    return (folder if session == "default" else folder / "sessions" / session) / "herdr.sock"


async def call(path: Path, method: str, params: dict[str, Any], waits: float = 0) -> dict[str, Any]:
    """`waits` is how many seconds Herdr was asked to take."""
    try:
        reader, writer = await asyncio.open_unix_connection(path, limit=_LARGEST_ANSWER)
    except OSError as error:
        raise HerdrError(NOT_RUNNING, error.strerror or str(error)) from None
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS + waits):
            writer.write(msgspec.json.encode({"id": "transit", "method": method, "params": params}) + b"\n")
            answer = msgspec.json.decode(await reader.readline(), type=_Answer)
    except (OSError, ValueError, msgspec.DecodeError):
        raise HerdrError(NO_ANSWER, "it gave no answer that Transit understands") from None
    finally:
        writer.close()
    if answer.error:
        raise HerdrError(answer.error.code, answer.error.message)
    return answer.result
