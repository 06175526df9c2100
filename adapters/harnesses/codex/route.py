"""The ways into a Codex thread: one that starts a turn, and one that does not."""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from adapters.harnesses.codex.control import Control
from adapters.harnesses.codex.process import CodexProcess
from adapters.harnesses.codex.rollout import Rollout
from adapters.harnesses.relaying.link import Delivery, complain
from adapters.harnesses.relaying.relay import Mark, NotTaken, batch, marks_in

_COMMAND_SECONDS = 15
_RETRY_SECONDS = 10


class CodexQueue:
    timeout = 30.0

    def __init__(self, codex: CodexProcess, home: Path, thread_id: str, rollout: Rollout) -> None:
        self._codex, self._home, self._id, self._rollout = codex, home, thread_id, rollout
        self._last_seen: Sequence[Delivery] = ()

    def inject(self, deliveries: Sequence[Delivery]) -> int:
        # Codex gives each item a turn of its own. Gathered here, a correction is read with what it corrects.
        if self._rollout.busy or self._rollout.queued:
            return 0
        # Without the shared server, `codex queue` cannot find a thread before its first turn.
        if not (self._codex.is_server or self._rollout.exists):
            return 0
        # Nor does it take quiet messages. They then come just ahead of one that wakes, and should share its turn.
        if not self._codex.is_server and deliveries != self._last_seen:
            self._last_seen = deliveries
            return 0
        count, text = batch(deliveries)
        # An upgrade may have removed the running program's file.
        program = self._codex.program if Path(self._codex.program).exists() else "codex"
        try:
            subprocess.run(
                [program, "queue", "--thread", self._id, "--message", text.encode()],
                env=os.environ | {"CODEX_HOME": str(self._home)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_COMMAND_SECONDS,
                check=True,
            )
        except subprocess.TimeoutExpired:
            pass  # It may have been queued; the relay will see.
        except (OSError, subprocess.CalledProcessError) as failure:
            complain(f"`codex queue` failed: {getattr(failure, 'stderr', b'').decode(errors='replace') or failure}")
            raise NotTaken("queue_failed") from None
        return count


class CodexHistory:
    """Adds quiet messages to a thread's history, which only the shared server can do."""

    def __init__(self, home: Path, thread_id: str, rollout: Rollout, may_push: Callable[[], bool]) -> None:
        self._home = home
        self._id = thread_id
        self._rollout = rollout
        self._may_push = may_push
        self._next_try = 0.0

    def offer(self, deliveries: Sequence[Delivery]) -> Iterable[Mark]:
        # During a turn, Codex would ask the model once more about what is added.
        is_at_rest = not self._rollout.busy and not self._rollout.queued
        if not (deliveries and is_at_rest and time.monotonic() >= self._next_try and self._may_push()):
            return ()
        _, text = batch(deliveries)
        message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        with contextlib.closing(Control(self._home)) as control:
            if control.call("thread/inject_items", threadId=self._id, items=[message]) is not None:
                return marks_in(text)
        self._next_try = time.monotonic() + _RETRY_SECONDS
        return ()
