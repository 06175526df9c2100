"""What a harness says, call by call, about which of its sessions is calling."""

from collections.abc import Iterable
from typing import Any

from mesh.protocol.adapters.harnesses import HarnessSpec


def session_hints(context: Any, harnesses: Iterable[HarnessSpec]) -> dict[str, Any]:
    meta = context.meta or {}
    for spec in harnesses:
        if spec.session_meta_field and isinstance(session_id := meta.get(spec.session_meta_field), str):
            return {"session_id": session_id}
    return {}
