"""What a harness says, call by call, about which of its sessions is calling."""

from typing import Any


def session_hints(context: Any) -> dict[str, object]:
    thread = (context.meta or {}).get("threadId")
    return {"session_id": thread} if isinstance(thread, str) else {}
