"""What commands do on the ledger itself, whether or not the hub is running. Import it once Django is set up."""

import fcntl
import getpass
import json
import time
from collections.abc import Callable
from typing import Any, TypeVar

from django.conf import settings

from mesh.client.enrolment import require_hub
from mesh.hub.writer import guarded
from mesh.ledger.agents.callers import OPERATOR_CALLER
from mesh.ledger.db import schema
from mesh.ledger.handlers import run_tool
from mesh.ledger.membership import presence
from mesh.ledger.operations import OPERATIONS
from mesh.ledger.operator import feed, sign_in
from mesh.ledger.operator.action_log import Actor
from mesh.ledger.spawning import host_calls
from mesh.protocol.tools import find_tool

R = TypeVar("R")

_POLL_SECONDS = 0.5


def with_ledger(work: Callable[[], R]) -> R:
    """Does the work, once it is sure that this machine has a ledger of this version."""
    guarded(_open_ledger)
    return guarded(work)


def run_operation(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    outcome = with_ledger(lambda: OPERATIONS.run(name, arguments, _actor()))
    # Passing through JSON makes the answer the very one that another machine would get.
    return json.loads(json.dumps(outcome.as_dict()))


def call_tool_as_operator(name: str, given: dict[str, Any]) -> dict[str, Any]:
    tool = find_tool(name)
    if tool.waits:
        time.sleep(_POLL_SECONDS)  # There are no wake-ups here, so it looks once and the caller asks again.
    result = with_ledger(lambda: run_tool(OPERATOR_CALLER, tool, tool.read_arguments(given)))
    return guarded(lambda: host_calls.wait(result["call"])) if tool.asks_host else result


def make_sign_in_link() -> dict[str, str]:
    return with_ledger(sign_in.make_link)


def open_feed() -> Callable[[dict[str, Any]], dict[str, Any]]:
    guarded(_open_ledger)
    return lambda request: guarded(lambda: feed.read_feed(request))


def _open_ledger() -> None:
    if not settings.TRANSIT["database_url"]:
        require_hub(settings.TRANSIT_FOLDER)
    schema.require_current()
    # A hub that was killed has not said that its hosts are gone.
    presence.drop_stale_links(0 if _hub_is_surely_stopped() else presence.LEASE_SECONDS)


def _hub_is_surely_stopped() -> bool:
    """A hub on SQLite is one process, which holds the lock. On PostgreSQL there may be others, anywhere."""
    if settings.TRANSIT["database_url"]:
        return False
    try:
        with settings.TRANSIT_FOLDER.hub_lock.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _actor() -> Actor:
    try:
        return Actor(f"{getpass.getuser()} (command line)")
    except (KeyError, OSError):
        return Actor("command line")
