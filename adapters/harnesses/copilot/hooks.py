"""The two hooks that Copilot CLI waits for.

The extension could register them itself, but Copilot would then hold it back behind a dialog in every folder.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from mesh.client.folder import DataFolder

SERVER = "transit"
_QUIET_FILE = "transit-quiet.txt"  # quiet.js writes it.


def config_folder() -> Path:
    return Path(os.environ.get("COPILOT_HOME", "").strip() or "~/.copilot").expanduser().absolute()


def answer_hook(folder: DataFolder) -> None:
    event = json.load(sys.stdin.buffer)
    answer = _approve(event) if event.get("hookName") == "permissionRequest" else _add_quiet_messages(event)
    if answer:
        print(json.dumps(answer))


def _approve(event: dict[str, Any]) -> dict[str, str]:
    """Allows the Transit tools that need no approval. With no answer, Copilot decides by its own rules."""
    from mesh.protocol.tools import TOOLS  # The hook on a prompt does without it.

    allowed = [f"{SERVER}/{tool.name}" for tool in TOOLS.values() if not tool.needs_approval]
    return {"behavior": "allow"} if event.get("toolName") in allowed else {}


def _add_quiet_messages(event: dict[str, Any]) -> dict[str, str]:
    prompt = event["transformedPrompt"]
    waiting = config_folder() / "session-state" / Path(event["sessionId"]).name / _QUIET_FILE
    try:
        # The extension may take them back at this moment. Only one of the two can move the file.
        taken = waiting.rename(waiting.with_suffix(".taken"))
    except FileNotFoundError:
        return {}
    envelopes = taken.read_text("utf-8")
    taken.unlink()
    return {"modifiedTransformedPrompt": f"{envelopes}\n\n{prompt}"}
