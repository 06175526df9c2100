"""Ends a turn that Codex's shared server would go on with after its window has closed, and lets the next one begin."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from adapters.harnesses.codex.control import Control
from adapters.harnesses.codex.process import home_in


def interrupt_turn(thread_id: str, environment: Mapping[str, str]) -> None:
    """`environment` is the server's. It is empty where the window ran the thread itself, and so has ended it."""
    if not environment:
        return
    with contextlib.closing(Control(home_in(environment))) as control:
        newest = control.call("thread/turns/list", threadId=thread_id, limit=1) or {}
        for turn in newest.get("data", []):
            if turn.get("status") == "inProgress":
                control.call("turn/interrupt", threadId=thread_id, turnId=turn["id"])


def start_queue(thread_id: str, home: Path) -> None:
    """An interrupt pauses the thread's queue until a person's next turn. This starts its first item."""
    with contextlib.closing(Control(home, is_experimental=True)) as control:
        control.call("thread/queue/start", threadId=thread_id)
