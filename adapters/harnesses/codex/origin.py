"""Where a Codex thread works, and how it came about."""

import contextlib
from pathlib import Path
from typing import Any, NamedTuple

from adapters.harnesses.codex.control import Control


class Origin(NamedTuple):
    cwd: str
    is_fork: bool = False
    is_subagent: bool = False
    parent_id: str = ""  # of the thread that started this subagent


def from_rollout(meta: dict[str, Any]) -> Origin:
    return Origin(meta.get("cwd", ""), bool(meta.get("forked_from_id")), _is_subagent(meta), _parent_id(meta))


def from_server(home: Path, thread_id: str) -> Origin | None:
    """Asks the shared server, the only one to know a thread that has had no turn yet."""
    with contextlib.closing(Control(home)) as control:
        thread = control.read_thread(thread_id)
    if "cwd" not in thread:
        return None
    return Origin(thread["cwd"], bool(thread.get("forkedFromId")), _is_subagent(thread), _parent_id(thread))


def _is_subagent(thread: dict[str, Any]) -> bool:
    source = thread.get("source")
    return isinstance(source, dict) and "custom" not in source


def _parent_id(thread: dict[str, Any]) -> str:
    match thread.get("source"):
        case {"subagent": {"thread_spawn": {"parent_thread_id": str(id)}}}:
            return id
        case {"subAgent": {"thread_spawn": {"parent_thread_id": str(id)}}}:  # as the shared server spells it
            return id
    return ""
