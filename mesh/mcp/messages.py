"""The few MCP messages that Transit writes without the SDK, which `transit mcp` does not load."""

import time
from typing import Any, NamedTuple

from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_key
from mesh.protocol.tools import Tool

Message = dict[str, Any]
RequestId = int | str

CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
SHOWN = "notifications/transit/shown"  # The harness has read the answer to this wait.

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
CONNECTION_CLOSED = -32000


class Ending(NamedTuple):
    """The harness's last word on a request: it has read the answer, or it has given up."""

    id: RequestId
    is_shown: bool


def with_key(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Gives the arguments with a `message_id`, if the tool needs one and the caller gave none."""
    if tool.keyed and arguments.get("message_id") in (None, ""):
        return arguments | {"message_id": new_key(time.time())}
    return arguments


def tool_result(text: str, structured: dict[str, Any], is_error: bool = False) -> dict[str, Any]:
    """A `CallToolResult` as the SDK would dump it, which it does anyway before it checks a result."""
    content = [{"type": "text", "text": text}]
    return {"content": content, "structuredContent": structured, "isError": is_error, "resultType": "complete"}


def tool_failure(error: TransitError, arguments: dict[str, Any]) -> dict[str, Any]:
    if isinstance(key := arguments.get("message_id"), str):
        error = error.with_key(key)
    return tool_result(f"{error.code}: {error.message}", {"error": error.as_dict()}, is_error=True)


def response(id: RequestId, result: dict[str, Any]) -> Message:
    return {"jsonrpc": "2.0", "id": id, "result": result}


def error_response(id: RequestId | None, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}}


def notification_about(method: str, id: RequestId) -> Message:
    return {"jsonrpc": "2.0", "method": method, "params": {"requestId": id}}


def ending_in(method: str, params: object) -> Ending | None:
    """Gives what a notification says of a request, if it is of a kind that does."""
    id = params.get("requestId") if isinstance(params, dict) else None
    if method not in (SHOWN, CANCELLED) or not isinstance(id, int | str):
        return None
    return Ending(id, is_shown=method == SHOWN)


def progress_token_of(request: Message) -> int | str | None:
    match request:
        case {"params": {"_meta": {"progressToken": int() | str() as token}}} if not isinstance(token, bool):
            return token
    return None
