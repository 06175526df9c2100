"""The way into a Codex thread."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from adapters.harnesses.codex.process import CodexProcess
from adapters.harnesses.codex.rollout import Rollout
from adapters.harnesses.relaying.link import Delivery, complain
from adapters.harnesses.relaying.relay import NotTaken, batch

_COMMAND_SECONDS = 15


class CodexQueue:
    timeout = 30.0

    def __init__(self, codex: CodexProcess, home: Path, thread_id: str, rollout: Rollout) -> None:
        self._codex, self._home, self._id, self._rollout = codex, home, thread_id, rollout

    def inject(self, deliveries: Sequence[Delivery]) -> int:
        # Codex gives each item a turn of its own. Gathered here, a correction is read with what it corrects.
        if self._rollout.busy or self._rollout.queued:
            return 0
        # Without the shared server, `codex queue` cannot find a thread before its first turn.
        if not (self._codex.is_server or self._rollout.exists):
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
