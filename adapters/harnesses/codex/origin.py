"""Where a Codex thread works, and how it came about."""

import contextlib
from pathlib import Path
from typing import Any, NamedTuple

from adapters.harnesses.codex.control import Control


class Origin(NamedTuple):
    cwd: str
    is_fork: bool = False
    is_subagent: bool = False


def from_rollout(meta: dict[str, Any]) -> Origin:
    return Origin(meta.get("cwd", ""), bool(meta.get("forked_from_id")), _is_subagent(meta))


def from_server(home: Path, thread_id: str) -> Origin | None:
    """Asks the shared server, the only one to know a thread that has had no turn yet."""
    with contextlib.closing(Control(home)) as control:
        thread = control.read_thread(thread_id)
    return Origin(thread["cwd"], bool(thread.get("forkedFromId")), _is_subagent(thread)) if "cwd" in thread else None


def _is_subagent(thread: dict[str, Any]) -> bool:
    source = thread.get("source")
    return isinstance(source, dict) and "custom" not in source
