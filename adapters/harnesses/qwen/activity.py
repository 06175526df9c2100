"""What a Qwen Code session is doing. Some of its hooks run side by side, so their times decide, not their order."""

import re
from typing import Any

from adapters.harnesses.relaying.link import NO_ATTENTION, Attention, blocked_by
from mesh.protocol.presence import FAILED

_ASKED_TOOL = re.compile(r"permission to use ([\w.-]+)$")
_STEPS = {
    "SessionStart": "ended",
    "UserPromptSubmit": "started",
    "PreCompact": "started",
    "PreToolUse": "answered",  # It runs once the tool is approved, also for a subagent in the background.
    "Stop": "ended",
    "StopFailure": "failed",
    "idle_prompt": "ended",  # Only this one tells of a turn that was interrupted.
    "permission_prompt": "asked",
}


class Activity:
    """`steps` has the ISO time and the detail of the latest step of each kind."""

    def __init__(self, steps: dict[str, list[str]]) -> None:
        self.steps = dict(steps)

    def note_event(self, event: dict[str, Any]) -> None:
        kind = _STEPS.get(event.get("notification_type") or event["hook_event_name"])
        if not kind or event.get("source") == "compact" or (event.get("agent_id") and kind in ("started", "ended")):
            return
        tool = _ASKED_TOOL.search(event.get("message", ""))
        self.note(kind, event["timestamp"], tool[1] if tool else str(event.get("error") or ""))

    def note(self, kind: str, time: str, detail: str = "") -> None:
        if time > self._time(kind):
            self.steps[kind] = [time, detail]

    @property
    def busy(self) -> bool:
        return self._is_asking or self._time("started") > self._time("ended", "failed")

    @property
    def attention(self) -> Attention:
        if self._is_asking:
            return blocked_by("permission prompt", self.steps["asked"][1])
        if self._time("failed") > self._time("started"):
            return Attention(FAILED, self.steps["failed"][1] or "unknown")
        return NO_ATTENTION

    @property
    def _is_asking(self) -> bool:
        return self._time("asked") > self._time("answered", "started", "ended", "failed")

    def _time(self, *kinds: str) -> str:
        return max((self.steps[kind][0] for kind in kinds if kind in self.steps), default="")
