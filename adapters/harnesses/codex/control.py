"""Calls to Codex's shared server, on its control socket."""

import contextlib
import itertools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mesh import __version__

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

_TIMEOUT_SECONDS = 5


class Control:
    """Connects at the first call. Close it between bursts of calls, since nothing else reads the server's news."""

    def __init__(self, home: Path, is_experimental: bool = False) -> None:
        self._path = home / "app-server-control" / "app-server-control.sock"
        self._greeting: dict[str, object] = {"clientInfo": {"name": "transit", "version": __version__}}
        if is_experimental:
            self._greeting["capabilities"] = {"experimentalApi": True}
        self._connection: ClientConnection | None = None
        self._opened = contextlib.ExitStack()
        self._ids = itertools.count()

    def call(self, method: str, **params: object) -> dict[str, Any] | None:
        """Gives the result, or None if the server refuses or does not answer."""
        # Imported here, because it takes longer to load than all the rest.
        from websockets.exceptions import WebSocketException
        from websockets.sync.client import unix_connect

        with contextlib.suppress(OSError, WebSocketException, ValueError, KeyError):
            if not self._connection:
                path = str(self._path.resolve())
                connecting = unix_connect(path, open_timeout=_TIMEOUT_SECONDS, close_timeout=1, compression=None)
                self._connection = self._opened.enter_context(connecting)
                self._ask(self._connection, "initialize", self._greeting)
            return self._ask(self._connection, method, params)
        self.close()
        return None

    def read_thread(self, id: str) -> dict[str, Any]:
        return (self.call("thread/read", threadId=id) or {}).get("thread") or {}

    def close(self) -> None:
        self._opened.close()
        self._connection = None

    def _ask(self, connection: "ClientConnection", method: str, params: dict[str, object]) -> dict[str, Any]:
        id = next(self._ids)
        connection.send(json.dumps({"id": id, "method": method, "params": params}))
        while (answer := json.loads(connection.recv(_TIMEOUT_SECONDS))).get("id") != id or "method" in answer:
            pass
        return answer["result"]
