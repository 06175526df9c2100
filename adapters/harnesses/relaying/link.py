"""An adapter's side of `transit-agent/1`: one session's connection to the daemon, kept up across its restarts."""

import contextlib
import json
import os
import select
import socket
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from mesh.protocol import limits, schedules
from mesh.protocol.presence import BLOCKED
from mesh.protocol.text import label, one_line

_EAGER_SECONDS = 0.05
_CALM_SECONDS = 0.25
_RECONNECT_SECONDS = 0.5
_REFUSED_SECONDS = 10.0
_WRITE_SECONDS = 5.0
_EDIT_KEPT_SECONDS = 60  # for a daemon that is away, which will take an edit for new
# A 0.1.0 daemon does not say which refusals it has heard. What arrives this soon after one was sent before its pause.
# A poll of the harness may pass before the time is looked at, and the pause must still not be over.
_CROSSING_SECONDS = schedules.REFUSAL_PAUSE_SECONDS - 2 * _CALM_SECONDS


class Identity(NamedTuple):
    """What a session registers with."""

    harness: str
    session_id: str
    pid: int
    cwd: str = ""
    name: str = ""
    replaces: str = ""


class Delivery(NamedTuple):
    id: str
    redelivery: int
    envelope: str
    wake: bool = True


class Attention(NamedTuple):
    """Why a session needs a person. `detail` names a tool or a kind of error, and never quotes either."""

    kind: str = ""
    detail: str = ""


NO_ATTENTION = Attention()


def blocked_by(dialog: str, tool: str) -> Attention:
    return Attention(BLOCKED, f"{dialog}: {tool}" if tool else dialog)


class Link:
    """Keeps one session connected to the daemon, and never waits for a daemon that is away.

    `outstanding` is what this connection has yet to answer, in order.
    """

    def __init__(
        self,
        path: Path,
        identity: Identity,
        log: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
        keeps_quiet: bool = False,
        pulls: bool = False,
    ) -> None:
        self._clock = clock
        self._features = ["counts_refusals", *(["quiet"] if keeps_quiet else [])]
        self._pulls = pulls
        self.identity = identity
        self.outstanding: list[Delivery] = []
        self.was_registered = False
        self.answers = 0
        self._path = path
        self._log = log
        self._socket: socket.socket | None = None
        self._unread = b""
        self._capability = ""
        self._state = {"status": "idle", "title": ""}
        self._edits: deque[tuple[float, str]] = deque(maxlen=limits.EDITS_PER_AGENT)
        self._next_attempt = 0.0
        self._was_forbidden = False
        self._refusals_sent = 0  # on this connection
        self._refused_at: float | None = None

    @property
    def registered(self) -> bool:
        return bool(self._capability)

    @property
    def has_waking(self) -> bool:
        """Says whether anything is outstanding but quiet deliveries, which may wait for hours."""
        return any(delivery.wake for delivery in self.outstanding)

    def fileno(self) -> int:
        return self._socket.fileno() if self._socket else -1

    def exchange(self) -> None:
        """Connects if it is time to try, and takes in whatever the daemon has sent."""
        if not self._socket and self._clock() >= self._next_attempt:
            self._connect()
        while self._socket and select.select([self._socket], [], [], 0)[0]:
            self._read(self._socket)
        if self._refused_at and self._clock() - self._refused_at > _CROSSING_SECONDS:
            self._refused_at = None

    def report(self, busy: bool, title: str = "", attention: Attention = NO_ATTENTION) -> None:
        state = {"status": "busy" if busy else "idle", "title": _text(title)}
        if attention.kind:
            state |= {"attention": attention.kind, "detail": _text(attention.detail)}
        if state != self._state:
            self._state = state
            self._send_status()

    def report_edits(self, paths: Iterable[str]) -> None:
        self._edits.extend((self._clock(), path) for path in paths)
        self._send_edits()

    def acknowledge(self, delivery: Delivery) -> None:
        self._answer(delivery, "deliver_ack", persisted=True)

    def refuse(self, delivery: Delivery, code: str) -> None:
        """Hands it back to be tried again, and with it all that follows, so that nothing overtakes it."""
        self._refused_at = self._clock()
        for later in self.outstanding[self.outstanding.index(delivery) :]:
            self._answer(later, "deliver_nak", code=code if later == delivery else "hold", retryable=True)

    def register_again(self, pulls: bool) -> None:
        """Uses the same connection, so that the daemon has first read every answer that was sent on it."""
        self._pulls = pulls
        self._capability = ""
        self.outstanding = []
        self._register()

    def unregister(self) -> None:
        """Ends the session, though its process lives on."""
        self._send_signed("unregister")
        self.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        self._unread = b""
        self._capability = ""
        self.outstanding = []
        self._refusals_sent = 0
        self._refused_at = None

    def _connect(self) -> None:
        self._next_attempt = self._clock() + _RECONNECT_SECONDS
        try:
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.settimeout(_WRITE_SECONDS)
            self._socket.connect(os.path.realpath(self._path))
        except OSError as failure:
            self.close()
            if isinstance(failure, PermissionError) and not self._was_forbidden:
                self._was_forbidden = True
                self._log(f"This process cannot connect to {self._path} ({failure.strerror}); is it in a sandbox?")
            return
        self._register()

    def _register(self) -> None:
        fields = self.identity._asdict() | self._state
        given = {key: _text(value) if isinstance(value, str) else value for key, value in fields.items() if value}
        features = ["pulls"] if self._pulls else self._features
        self._send({"t": "register", "proto": 1, "features": features, **given})

    def _read(self, connection: socket.socket) -> None:
        try:
            data = connection.recv(1 << 16)
        except OSError:
            data = b""
        if not data:
            self.close()
            return
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            with contextlib.suppress(ValueError, KeyError, TypeError):
                if self._socket:
                    self._handle(json.loads(line))

    def _handle(self, frame: dict[str, Any]) -> None:
        match frame["t"]:
            case "deliver":
                delivery = Delivery(frame["id"], frame.get("redelivery", 0), frame["envelope"], frame.get("wake", True))
                if delivery not in self.outstanding:
                    self.outstanding.append(delivery)
                    if self._crossed_a_refusal(frame):
                        self.refuse(delivery, "hold")
            case "ping":
                self._send_signed("pong")
            case "registered":
                self._capability = frame["capability"]
                self.was_registered = True
                self._send_status()  # It may have changed since `register` was sent.
                self._send_edits()
                if warning := frame.get("warning"):
                    self._log(f"Registered as {frame['address']}: {warning}")
            case "register_err":
                self.close()
                self._next_attempt = self._clock() + _REFUSED_SECONDS
                self._log(f"The daemon refused this session: {frame['error']}")

    def _crossed_a_refusal(self, deliver: dict[str, Any]) -> bool:
        """Says whether the daemon sent this before it had read every refusal, so that it would overtake one."""
        heard = deliver.get("refusals_heard")
        if isinstance(heard, int):
            return heard < self._refusals_sent
        return self._refused_at is not None

    def _answer(self, delivery: Delivery, kind: str, **fields: object) -> None:
        if delivery in self.outstanding:
            self.outstanding.remove(delivery)
            self.answers += 1
            if kind == "deliver_nak":
                self._refusals_sent += 1
            self._send_signed(kind, id=delivery.id, **fields)

    def _send_status(self) -> None:
        self._send_signed("status", **self._state)

    def _send_edits(self) -> None:
        if not self.registered:
            return
        paths = [path for edited_at, path in self._edits if self._clock() - edited_at < _EDIT_KEPT_SECONDS]
        self._edits.clear()
        for start in range(0, len(paths), limits.EDITS_PER_FRAME):
            self._send_signed("edited", paths=paths[start : start + limits.EDITS_PER_FRAME])

    def _send_signed(self, kind: str, **fields: object) -> None:
        if self.registered:
            self._send({"t": kind, "capability": self._capability, **fields})

    def _send(self, frame: dict[str, object]) -> None:
        try:
            if self._socket:
                self._socket.sendall(json.dumps(frame).encode() + b"\n")
        except OSError:
            self.close()


def wait(links: Iterable[Link], eager: bool) -> None:
    """Sleeps until the daemon says something, or until it is time to look at the harness again."""
    select.select([link for link in links if link.fileno() >= 0], [], [], _EAGER_SECONDS if eager else _CALM_SECONDS)


def complain(text: str) -> None:
    with contextlib.suppress(OSError):
        print(one_line(text), file=sys.stderr, flush=True)


def _text(value: str) -> str:
    # A folder's name need not be valid Unicode.
    return label(value.encode(errors="replace").decode())
