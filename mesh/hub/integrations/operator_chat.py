"""Serves the operator's chats. Every hub process does, and the ledger sees to it that nothing is done twice."""

from typing import NoReturn

from mesh.hub.app import Hub
from mesh.hub.wakeups.subscriptions import wait_for
from mesh.ledger.db import wakeups
from mesh.ledger.operator import chat
from mesh.runtime.tasks import log_unexpected

_TICK_SECONDS = 1
_SWEEP_SECONDS = 30  # Without a chat, it looks this often in case a wake-up was lost.


async def serve_chats(hub: Hub) -> NoReturn:
    with hub.wakeups.watching(wakeups.COMMANDS, wakeups.INTEGRATIONS) as changed:
        while True:
            await wait_for(changed, await _serve_once(hub))


async def _serve_once(hub: Hub) -> float:
    """Gives the seconds until it should look again."""
    try:
        has_work = await hub.read(chat.find_work)
    except Exception as failure:
        log_unexpected(failure)
        return _TICK_SECONDS
    pause = _TICK_SECONDS if has_work else _SWEEP_SECONDS
    for pk in filter(has_work.get, has_work):
        try:
            await hub.write(chat.serve, pk)
            pause = 0
        except Exception as failure:  # One chat that cannot be served holds up no other.
            log_unexpected(failure)
    return pause
