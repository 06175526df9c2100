"""What the plugin's monitor and hooks run. Whichever of them Claude Code starts, one at a time listens."""

import contextlib
import json
import sys
import threading
import time

from adapters.harnesses.claude.adapter import ClaudeAdapter
from adapters.harnesses.claude.notes import Notes
from adapters.harnesses.claude.process import ClaudeProcess
from adapters.harnesses.claude.routes import InboxSocket, MonitorOutput
from adapters.harnesses.relaying.ending import catch_termination
from adapters.harnesses.relaying.link import Link, complain
from adapters.harnesses.relaying.routes import HookOutput
from mesh.client.folder import DataFolder
from mesh.protocol.errors import TransitError

_ADAPTER_ROLE = "listener"  # This names a lock file, which adapters of earlier versions take too.
_WAKE_STATUS = 2
_BRIEF_SECONDS = 8


def monitor(folder: DataFolder) -> None:
    """Stays for as long as Claude Code does, since a monitor that ends wakes the model."""
    claude = ClaudeProcess.above()
    notes = Notes(folder, claude.pid)
    notes.forget_before(claude.started)
    path = claude.inbox_socket()
    with notes.claim("monitor"), notes.claim(_ADAPTER_ROLE):
        route = InboxSocket(path) if path else MonitorOutput()
        ClaudeAdapter(folder, claude, notes, route, complain).run(catch_termination())


def background_hook(folder: DataFolder) -> None:
    """Listens where there is an inbox socket but no monitor, as under `claude -p`."""
    claude = ClaudeProcess.above()
    notes = Notes(folder, claude.pid)
    if (path := claude.inbox_socket()) and (claim := notes.try_claim(_ADAPTER_ROLE)):
        with claim:
            adapter = ClaudeAdapter(folder, claude, notes, InboxSocket(path), complain)
            adapter.run(catch_termination(), lambda: _may_give_way(adapter, notes))
            adapter.link.close()


def rewake_hook(folder: DataFolder) -> None:
    """Listens where there is neither, until it has one message to wake the session with."""
    claude = ClaudeProcess.above()
    if claude.inbox_socket():
        return
    notes = Notes(folder, claude.pid)
    if not (claim := notes.try_claim(_ADAPTER_ROLE)):
        return
    with claim:
        is_brief = claude.waits_for_hooks()
        # Ending with a message would block a prompt, but only prolongs a turn that is about to stop.
        armed = not is_brief or json.load(sys.stdin.buffer).get("hook_event_name") == "Stop"
        route = HookOutput("Nothing failed: this is how Transit delivers messages.", armed)
        adapter = ClaudeAdapter(folder, claude, notes, route, log=lambda text: None)
        ended = catch_termination()
        if is_brief:
            _listen_briefly(folder, adapter, route, ended)
        else:
            adapter.run(ended, lambda: route.message or _may_give_way(adapter, notes))
        adapter.link.close()
    if route.message:
        sys.stderr.buffer.write(route.message.encode())
        sys.exit(_WAKE_STATUS)


def _listen_briefly(folder: DataFolder, adapter: ClaudeAdapter, route: HookOutput, ended: threading.Event) -> None:
    """Registers the session, and stays only for mail that is already on its way, because Claude Code is waiting."""
    link = adapter.link
    deadline = time.monotonic() + _BRIEF_SECONDS
    adapter.run(ended, lambda: link.registered or link.fileno() < 0 or time.monotonic() > deadline)
    if route.armed and link.registered and not route.message and _has_open_mail(folder):
        adapter.run(ended, lambda: route.message or _has_nothing_to_wake_for(link) or time.monotonic() > deadline)


def _has_nothing_to_wake_for(link: Link) -> bool:
    return bool(link.answers or link.outstanding) and not link.has_waking


def _has_open_mail(folder: DataFolder) -> bool:
    from mesh.client.daemon_client import call_daemon  # An adapter that stays would keep it in memory for nothing.

    with contextlib.suppress(TransitError):
        return bool(call_daemon(folder, "check_inbox")["open"])
    return False


def _may_give_way(adapter: ClaudeAdapter, notes: Notes) -> bool:
    return not adapter.link.has_waking and notes.is_claimed("monitor")
