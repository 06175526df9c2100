"""The harness's side of `transit mcp`: JSON-RPC lines on standard input and output."""

import json
import os
import re

from mesh.client import readers
from mesh.mcp import messages
from mesh.mcp.messages import Message
from mesh.protocol import limits
from mesh.protocol.sockets.broken_json import outer_members

_CHUNK = 1 << 16
_SURROGATE = re.compile("[\ud800-\udfff]")


class Pipes:
    """Reads the harness's messages, and answers by itself a request that no server could read."""

    def __init__(self) -> None:
        os.set_blocking(1, True)
        self.output = os.dup(1)
        os.dup2(2, 1)  # A stray print must not reach the harness.
        self.has_ended = False
        self._started = bytearray()
        self._end_of_long_line: bytes | None = None

    def fileno(self) -> int:
        return 0

    def receive(self) -> list[Message]:
        """Gives the messages that have arrived. A request among them has an `id` that can be sent back."""
        try:
            chunk = os.read(0, _CHUNK)
        except BlockingIOError:
            return []
        except OSError:
            chunk = b""
        self.has_ended = not chunk
        *ends, rest = (chunk or b"\n").split(b"\n")
        received = []
        for end in ends:
            self._extend_line(end)
            if message := self._finish_line():
                received.append(message)
        self._extend_line(rest)
        return received

    def send(self, message: Message) -> None:
        self.send_line(json.dumps(message).encode())

    def send_line(self, line: bytes) -> None:
        unwritten = memoryview(line + b"\n")
        while unwritten:
            unwritten = unwritten[os.write(self.output, unwritten) :]

    def has_read_all(self) -> bool:
        return readers.has_read_all(self.output)

    def has_input(self) -> bool:
        return readers.has_input(0)

    def _extend_line(self, part: bytes) -> None:
        """Of a line over the limit, keeps only the two ends, where its id will be."""
        if self._end_of_long_line is None and len(self._started) + len(part) <= limits.MCP_LINE_BYTES:
            self._started += part
        else:
            before = self._end_of_long_line or bytes(self._started[-_CHUNK:])
            self._end_of_long_line = (before + part)[-_CHUNK:]

    def _finish_line(self) -> Message | None:
        line = self._started.decode("utf-8-sig", errors="replace")
        long_end = self._end_of_long_line
        self._started = bytearray()
        self._end_of_long_line = None
        if long_end is not None:
            self._refuse_long_line(line[:_CHUNK], long_end)
            return None
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            members = outer_members(line)
            if "id" in members and "method" in members:
                self.send(messages.error_response(members["id"], messages.PARSE_ERROR, "The request cannot be read."))
            return None
        return self._checked(message) if isinstance(message, dict) and "method" in message else None

    def _refuse_long_line(self, start: str, end: bytes) -> None:
        id = outer_members(start).get("id")
        if id is None:  # Some clients write the id last, behind the parameters.
            id = outer_members(b"{" + end.rstrip(b"} \r").rpartition(b"}")[2] + b"}").get("id")
        text = f"The request is over {limits.MCP_LINE_BYTES // limits.MIB} MiB; shorten it."
        self.send(messages.error_response(id, messages.INVALID_REQUEST, text))

    def _checked(self, message: Message) -> Message | None:
        if "id" not in message or _is_fit_id(message["id"]):
            return message
        if str(message["method"]).startswith("notifications/"):  # Some clients give these a null id.
            del message["id"]
            return message
        self.send(messages.error_response(None, messages.INVALID_REQUEST, "The id must be a string or an integer."))
        return None


def _is_fit_id(id: object) -> bool:
    if isinstance(id, str):
        return not _SURROGATE.search(id)
    return type(id) is int and abs(id) < 10**30
