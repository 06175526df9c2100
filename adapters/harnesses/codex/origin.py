"""Where a Codex thread works, and how it came about."""

import contextlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from mesh import __version__

_TIMEOUT_SECONDS = 5


class Origin(NamedTuple):
    cwd: str
    is_fork: bool = False
    is_subagent: bool = False


def from_rollout(meta: dict[str, Any]) -> Origin:
    return Origin(meta.get("cwd", ""), bool(meta.get("forked_from_id")), _is_subagent(meta))


def from_server(home: Path, thread_id: str) -> Origin | None:
    """Asks the shared server, the only one to know a thread that has had no turn yet."""
    # Imported here, because it takes longer to load than all the rest.
    from websockets.exceptions import WebSocketException
    from websockets.sync.client import unix_connect

    path = (home / "app-server-control" / "app-server-control.sock").resolve()
    client = {"name": "transit", "version": __version__}
    with (
        contextlib.suppress(OSError, WebSocketException, ValueError, KeyError),
        unix_connect(str(path), open_timeout=_TIMEOUT_SECONDS, compression=None) as server,
    ):

        def call(method: str, **params: object) -> Any:
            server.send(json.dumps({"id": method, "method": method, "params": params}))
            while (answer := json.loads(server.recv(_TIMEOUT_SECONDS))).get("id") != method:
                pass
            return answer["result"]

        call("initialize", clientInfo=client)
        thread = call("thread/read", threadId=thread_id)["thread"]
        return Origin(thread["cwd"], bool(thread.get("forkedFromId")), _is_subagent(thread))
    return None


def _is_subagent(thread: dict[str, Any]) -> bool:
    source = thread.get("source")
    return isinstance(source, dict) and "custom" not in source
