"""What the plugin's monitor and hooks run. Whichever of them Claude Code starts, one at a time listens."""

import json
import sys
import time

from adapters.harnesses.claude.listener import Listener
from adapters.harnesses.claude.notes import Notes
from adapters.harnesses.claude.process import ClaudeProcess
from adapters.harnesses.claude.routes import InboxSocket, MonitorOutput, Rewake
from adapters.harnesses.link import complain
from mesh.client.folder import DataFolder

_WAKE_STATUS = 2
_CLOCK_SLACK_SECONDS = 2
_LAST_CALL_SECONDS = 0.6


def monitor(folder: DataFolder) -> None:
    """Stays for as long as Claude Code does, since a monitor that ends wakes the model."""
    claude = ClaudeProcess.above()
    notes = Notes(folder, claude.pid)
    notes.forget_before(claude.started - _CLOCK_SLACK_SECONDS)
    path = claude.inbox_socket()
    with notes.claim("monitor"), notes.claim("listener"):
        Listener(folder, claude, notes, InboxSocket(path) if path else MonitorOutput(), complain).run(lambda: False)


def background_hook(folder: DataFolder) -> None:
    """Listens where there is an inbox socket but no monitor, as under `claude -p`."""
    claude = ClaudeProcess.above()
    notes = Notes(folder, claude.pid)
    if (path := claude.inbox_socket()) and (claim := notes.try_claim("listener")):
        with claim:
            listener = Listener(folder, claude, notes, InboxSocket(path), complain)
            listener.run(lambda: _may_give_way(listener, notes))


def rewake_hook(folder: DataFolder) -> None:
    """Listens where there is neither, until it has one message to wake the session with."""
    claude = ClaudeProcess.above()
    if claude.inbox_socket():
        return
    notes, route = Notes(folder, claude.pid), Rewake()
    holds_up_claude = claude.waits_for_hooks()
    if holds_up_claude and json.load(sys.stdin.buffer).get("hook_event_name") != "Stop":
        return
    if not (claim := notes.try_claim("listener")):
        return
    deadline = time.monotonic() + (_LAST_CALL_SECONDS if holds_up_claude else float("inf"))
    with claim:
        listener = Listener(folder, claude, notes, route, log=lambda text: None)
        listener.run(lambda: route.message or time.monotonic() > deadline or _may_give_way(listener, notes))
    if route.message:
        sys.stderr.buffer.write(route.message.encode())
        sys.exit(_WAKE_STATUS)


def _may_give_way(listener: Listener, notes: Notes) -> bool:
    return not listener.link.outstanding and notes.is_claimed("monitor")


ROLES = {"monitor": monitor, "background": background_hook, "rewake": rewake_hook}
