"""Runs a tmux command."""

import asyncio
import subprocess
from collections.abc import Mapping
from pathlib import Path

from mesh.protocol.errors import TransitError
from mesh.protocol.text import label, one_line


class TmuxError(TransitError):
    def __init__(self, problem: str) -> None:
        super().__init__("not_set_up", f"tmux failed ({one_line(label(problem))}); mend that on the host, and retry.")


async def run_tmux(
    command: list[str], timeout_seconds: float, folder: Path | None = None, environment: Mapping[str, str] | None = None
) -> str:
    """Gives what the command printed."""
    try:
        done = await asyncio.to_thread(
            subprocess.run,
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout_seconds,
            start_new_session=True,
        )
    except OSError as error:
        raise TmuxError(str(error)) from None
    except subprocess.TimeoutExpired:
        raise TmuxError(f"no answer in {timeout_seconds} s") from None
    if done.returncode:
        raise TmuxError(done.stderr.decode(errors="replace").strip())
    return done.stdout.decode(errors="replace")
