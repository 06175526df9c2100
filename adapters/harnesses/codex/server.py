"""An MCP server with no tools. Being one is how the adapter stays Codex's child for as long as a thread is loaded."""

import json
import sys
import threading
from typing import Any

from adapters.harnesses.codex.adapter import CodexAdapter
from adapters.harnesses.codex.process import CodexProcess
from adapters.harnesses.relaying.ending import catch_termination
from mesh import __version__
from mesh.client.folder import DataFolder

# Once Codex has cached a server's tools, it starts the server only for a call, which this one never gets.
_CAPABILITIES = {"tools": {}, "experimental": {"codex/tool-catalog-cache": {"cacheable": False}}}
_METHOD_NOT_FOUND = -32601


def listen(folder: DataFolder) -> None:
    adapter = CodexAdapter(folder, CodexProcess.above())
    ended = catch_termination()
    threading.Thread(target=_serve, args=[ended], daemon=True).start()
    adapter.run(ended.is_set)


def answer(request: dict[str, Any]) -> dict[str, Any]:
    match request.get("method"):
        case "initialize":
            version, info = request["params"]["protocolVersion"], {"name": "transit-inbox", "version": __version__}
            return {"result": {"protocolVersion": version, "capabilities": _CAPABILITIES, "serverInfo": info}}
        case "tools/list":
            return {"result": {"tools": []}}
        case "ping":
            return {"result": {}}
    return {"error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}


def _serve(ended: threading.Event) -> None:
    try:
        # Not `sys.stdin`, whose lock Python wants back when it exits.
        with open(sys.stdin.fileno(), "rb", closefd=False) as requests:
            for request in map(json.loads, requests):
                if "id" in request:
                    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer(request)}), flush=True)
    finally:
        ended.set()
