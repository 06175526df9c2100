"""`transit mcp`: carries a harness's MCP lines to the daemon, which serves them, and the answers back.

Every session has one, so it loads neither the MCP SDK nor asyncio.
"""

import contextlib
import json
import math
import os
import select
import time
from collections.abc import Collection
from typing import Any, NamedTuple

from mesh.client.daemon_client import daemon_unavailable, encode_line, timeout_for
from mesh.client.folder import DataFolder
from mesh.client.handshakes import HandshakeNote
from mesh.mcp import messages
from mesh.mcp.dialler import Dialler, Server
from mesh.mcp.messages import Message, RequestId
from mesh.mcp.pipes import Pipes
from mesh.protocol import limits, schedules
from mesh.protocol.adapters.harnesses import HarnessSpec
from mesh.protocol.errors import TransitError
from mesh.protocol.tools import TOOLS, Tool, find_tool

_PARENT = os.getppid()
_REPLAY_ID = "transit-replayed-handshake"
_TICK_SECONDS = 1
_DAEMON_HANDSHAKE_SECONDS = 20  # for a request that is no tool call, after which a stand-in is asked
# A script that pipes its calls in still gets their answers. A wait is not waited for, unless it has its answer ready.
_LAST_CALLS_SECONDS = 3
_LAST_WAITS_SECONDS = 0.25
# A harness needs a moment to take in the tools. One that has them cached may never ask for them.
_AFTER_LISTING_SECONDS = 0.3
_AFTER_GREETING_SECONDS = 2


class _Request(NamedTuple):
    message: Message
    tool: Tool | None  # if it is a tool call
    deadline: float = math.inf

    @property
    def id(self) -> RequestId:
        return self.message["id"]

    @property
    def waits(self) -> bool:
        return bool(self.tool and self.tool.waits)


def serve(folder: DataFolder, harnesses: Collection[HarnessSpec]) -> None:
    with contextlib.closing(Carrier(folder, harnesses)) as carrier, contextlib.suppress(ConnectionError):
        carrier.run()


class Carrier:
    """Sees to it that each request gets one answer, while the servers behind it come and go."""

    def __init__(self, folder: DataFolder, harnesses: Collection[HarnessSpec]) -> None:
        self._folder = folder
        self._note = HandshakeNote(folder)
        self._pipes = Pipes()
        self._dialler = Dialler(folder, harnesses)
        self._server: Server | None = None
        self._requests: dict[RequestId, _Request] = {}
        self._initialize: Message | None = None  # Each new server is told this first.
        self._unread_waits: set[RequestId] = set()  # The harness has yet to read the answers to these.
        self._read_polls = schedules.reader_polls()
        self._confirmed_at = -math.inf
        self._next_tick = 0.0
        self._ending_since = 0.0

    def run(self) -> None:
        # Another process may have inherited the other end of our input, and keep it open when the parent ends.
        while os.getppid() == _PARENT and not self._is_finished():
            self._step()
        for request in list(self._requests.values()):
            if request.tool and not request.waits:
                self._fail(request, daemon_unavailable(self._folder))
            else:
                self._pipes.send(messages.error_response(request.id, messages.CONNECTION_CLOSED, "Connection closed"))

    def close(self) -> None:
        self._note.remove()
        if self._server:
            self._server.close()

    def _step(self) -> None:
        server = self._server
        sources: list[Any] = [] if self._pipes.has_ended else [self._pipes]
        sources += [server] if server else []
        readable, writable, _ = select.select(sources, [server] if server and server.unsent else [], [], self._pause())
        if server and writable:
            server.send()
        if server and server in readable:
            self._hear_server(server)
        if self._pipes in readable:
            self._hear_harness(self._pipes.receive())
        # In this order, since a harness that has given up on a wait says so before it reads the answer.
        if self._unread_waits and self._pipes.has_read_all() and not self._pipes.has_input():
            self._confirm_waits()
        self._note.write_if_due()
        if time.monotonic() >= self._next_tick:
            self._next_tick = time.monotonic() + _TICK_SECONDS
            self._give_up_on_overdue()
            self._prefer_daemon()
            self._reconnect()

    def _pause(self) -> float:
        if self._unread_waits:
            return next(self._read_polls)
        return min(_LAST_WAITS_SECONDS if self._pipes.has_ended else _TICK_SECONDS, self._note.seconds_until_due())

    def _is_finished(self) -> bool:
        only_waits = all(request.waits for request in self._requests.values())
        is_starting = bool(self._server and not self._server.has_answered)
        if not self._pipes.has_ended or (is_starting and not only_waits):
            self._ending_since = time.monotonic()
            return False
        if not self._requests and not self._unread_waits:
            return True
        return time.monotonic() - self._ending_since > (_LAST_WAITS_SECONDS if only_waits else _LAST_CALLS_SECONDS)

    # From the harness

    def _hear_harness(self, received: list[Message]) -> None:
        self._unread_waits -= {_cancelled_by(message) for message in received}
        if self._unread_waits and self._pipes.has_read_all():
            self._confirm_waits()  # The next call must not find open what the last wait returned.
        for message in received:
            if "id" in message:
                self._take_request(message)
            else:
                self._take_notification(message)

    def _take_notification(self, message: Message) -> None:
        if (id := _cancelled_by(message)) is not None:
            self._requests.pop(id, None)
        self._notify(message)

    def _take_request(self, message: Message) -> None:
        if message["id"] in self._requests:
            text = "A request with this id is under way; use another."
            self._pipes.send(messages.error_response(message["id"], messages.INVALID_REQUEST, text))
            return
        request = _Request(message, None)
        try:
            if _is_tool_call(message):
                params = message["params"]
                tool = TOOLS.get(params["name"]) or Tool(params["name"], None, "")  # A newer daemon may have more.
                request = _Request(message, tool)
                params["arguments"] = messages.with_key(tool, params.get("arguments") or {})
                self._note.handshake_ends_in(0)
            self._forward(request)
        except TransitError as error:
            self._fail(request, error)

    def _forward(self, request: _Request) -> None:
        line = encode_line(request.message)
        self._prefer_daemon()
        server = self._server or self._connect(request.tool)
        if len(server.unsent) > limits.CALL_BYTES_PER_CLIENT:
            raise TransitError("rate_limited", "The daemon has yet to read your earlier calls; retry in a moment.")
        if request.tool:
            timeout = timeout_for(request.tool.name, request.message["params"]["arguments"])
            request = request._replace(deadline=time.monotonic() + timeout)
        elif not server.stand_in_pid:
            request = request._replace(deadline=time.monotonic() + _DAEMON_HANDSHAKE_SECONDS)
        self._requests[request.id] = request
        server.send(line)

    def _notify(self, message: Message) -> None:
        if self._server and len(self._server.unsent) <= 2 * limits.CALL_BYTES_PER_CLIENT:
            with contextlib.suppress(TransitError):  # Nobody awaits an answer.
                self._server.send(encode_line(message))

    def _confirm_waits(self) -> None:
        while self._unread_waits:
            self._notify(messages.notification_about(messages.SHOWN, self._unread_waits.pop()))
            self._confirmed_at = time.monotonic()

    def _fail(self, request: _Request, error: TransitError) -> None:
        self._requests.pop(request.id, None)
        if _is_tool_call(request.message):
            arguments = request.message["params"].get("arguments") or {}
            self._pipes.send(messages.response(request.id, messages.tool_failure(error, arguments)))
        else:
            self._pipes.send(messages.error_response(request.id, messages.INVALID_REQUEST, error.message))

    # From the server

    def _hear_server(self, server: Server) -> None:
        lines = server.receive()
        if lines is None:
            self._lose_server()
            return
        for line in lines:
            answer = json.loads(line)
            if "method" in answer:
                if not self._is_late_progress(answer):
                    self._pipes.send_line(line)
            elif request := self._requests.pop(answer["id"], None):
                self._pipes.send_line(line)
                self._note_answered(request, answer)

    def _is_late_progress(self, notification: Message) -> bool:
        """A client takes it for an error if it hears of the progress of a call that has failed or been given up."""
        if notification["method"] != messages.PROGRESS:
            return False
        awaited = [messages.progress_token_of(request.message) for request in self._requests.values()]
        return notification["params"]["progressToken"] not in awaited

    def _note_answered(self, request: _Request, answer: Message) -> None:
        if request.message["method"] == "initialize" and "result" in answer:
            self._initialize = request.message
        if request.waits:
            self._unread_waits.add(request.id)
            self._read_polls = schedules.reader_polls()
        is_listing = request.message["method"] == "tools/list"
        self._note.handshake_ends_in(_AFTER_LISTING_SECONDS if is_listing else _AFTER_GREETING_SECONDS)

    # Choosing the server

    def _connect(self, tool: Tool | None) -> Server:
        try:
            server = self._dialler.to_daemon()
        except OSError as failure:
            if tool:  # A stand-in could only say the same, a second later.
                find_tool(tool.name)
                raise daemon_unavailable(self._folder, failure) from None
            server = None
        return self._use(server or self._start_stand_in())

    def _start_stand_in(self) -> Server:
        try:
            return self._dialler.to_stand_in(self._pipes.output)
        except OSError as failure:
            raise daemon_unavailable(self._folder, failure) from None

    def _prefer_daemon(self) -> None:
        """Replaces an idle stand-in with a daemon that has come up."""
        stand_in = self._server
        if not stand_in or not stand_in.stand_in_pid or self._requests or not self._dialler.is_daemon_worth_a_try():
            return
        if self._unread_waits or time.monotonic() - self._confirmed_at < _TICK_SECONDS:
            return  # The stand-in has yet to tell the daemon that a wait's answer was read.
        with contextlib.suppress(OSError):
            if daemon := self._dialler.to_daemon():
                stand_in.close()
                self._use(daemon)

    def _reconnect(self) -> None:
        """Connects to a daemon that has restarted, where that cannot wait for the next call."""
        if self._initialize and not self._server and self._dialler.stays_connected:
            with contextlib.suppress(OSError):
                if self._dialler.is_daemon_worth_a_try() and (daemon := self._dialler.to_daemon()):
                    self._use(daemon)

    def _use(self, server: Server) -> Server:
        self._server = server
        if self._initialize:
            self._notify(self._initialize | {"id": _REPLAY_ID})
            self._notify({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return server

    def _lose_server(self) -> None:
        """A tool call may have had its effect, so it fails. Any other request can safely be put to the next server."""
        assert self._server
        was_stand_in = bool(self._server.stand_in_pid)
        self._server.close()
        self._server = None
        self._unread_waits.clear()
        unanswered, self._requests = self._requests, {}
        for request in unanswered.values():
            try:
                if request.tool or was_stand_in:
                    raise daemon_unavailable(self._folder)
                if not self._server:
                    self._use(self._start_stand_in())
                self._forward(request._replace(deadline=math.inf))
            except TransitError as error:
                self._fail(request, error)

    def _give_up_on_overdue(self) -> None:
        now = time.monotonic()
        overdue = [request for request in self._requests.values() if request.deadline < now]
        if any(not request.tool for request in overdue):
            self._lose_server()
            return
        for request in overdue:
            self._notify(messages.notification_about(messages.CANCELLED, request.id))
            self._fail(request, daemon_unavailable(self._folder))


def _is_tool_call(message: Message) -> bool:
    """Says whether it is a call of the right shape. The server turns down any other."""
    params = message.get("params")
    if message["method"] != "tools/call" or not isinstance(params, dict):
        return False
    return isinstance(params.get("name"), str) and isinstance(params.get("arguments"), dict | None)


def _cancelled_by(message: Message) -> RequestId | None:
    ending = messages.ending_in(message["method"], message.get("params"))
    return ending.id if ending and not ending.is_shown else None
