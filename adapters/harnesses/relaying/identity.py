"""What a session registers as, given what its hooks have noted."""

import os
from typing import Any

from adapters.harnesses.relaying.link import Identity
from adapters.harnesses.relaying.notes import SessionNotes
from adapters.harnesses.relaying.process import HarnessProcess


def identity_of(session: dict[str, Any], process: HarnessProcess, notes: SessionNotes, registered_id: str) -> Identity:
    """`registered_id` is the last id that the daemon has accepted from this process."""
    id = session["id"]
    if without_pid(registered_id) == id:
        id = registered_id
    elif notes.is_open_elsewhere(id):
        # A session that is resumed while still open in another window must not take that window's address.
        id = f"{id}+{process.pid}"
    earlier = session.get("earlier") or [""]
    return Identity(
        harness=notes.harness,
        session_id=id,
        pid=process.pid,
        cwd=session.get("cwd") or process.cwd,
        name=os.environ.get("TRANSIT_AGENT_NAME", ""),
        # If the daemon was away for several clears, it knows only the last id that it saw.
        replaces=registered_id if without_pid(registered_id) in earlier else earlier[0],
    )


def without_pid(registered_id: str) -> str:
    return registered_id.partition("+")[0]
