"""One of the demo's machines: a data folder, and real `transit` processes that use it."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import transit_site
from mesh.client.daemon_client import call_daemon
from mesh.client.folder import DataFolder
from mesh.protocol.errors import TransitError

T = TypeVar("T")

TIMEOUT_SECONDS = 90
_STALL_SECONDS = 2  # Nobody wants to watch the usual minute go by.
COMMAND = [sys.executable, "-m", "transit_site"]
PACKAGE_ROOT = Path(transit_site.__file__).parents[1]


class Machine:
    def __init__(self, name: str, root: Path) -> None:
        self.name, self.folder, self._log = name, DataFolder(root / name), root / f"{name}.log"
        # None of the user's settings, mesh or multiplexer may reach the demo.
        kept = {key: value for key, value in os.environ.items() if not key.startswith(("TRANSIT", "HERDR", "XDG"))}
        self.environment = kept | {"HOME": str(root), "TRANSIT_DATA_DIR": str(self.folder.root)}
        self.environment["TRANSIT_STALL_SECONDS"] = str(_STALL_SECONDS)
        self._process: asyncio.subprocess.Process | None = None

    async def start(self, *arguments: str) -> None:
        """Starts `serve` or `daemon`, and returns once the machine's daemon has the hub."""
        with self._log.open("ab") as log:
            self._process = await self._spawn(arguments, stdout=log, stderr=log, start_new_session=True)
        await until(lambda: self.is_connected(True), f"{self.name} to connect")

    async def kill(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            await self._process.wait()
            self._process = None

    async def run(self, *arguments: str) -> dict[str, Any]:
        process = await self._spawn((*arguments, "--json"), stdout=asyncio.subprocess.PIPE)
        result = json.loads((await process.communicate())[0])
        if "error" in result:
            raise TransitError.from_dict(result["error"])
        return result

    async def status(self) -> dict[str, Any]:
        return await asyncio.to_thread(call_daemon, self.folder, "status")

    async def is_connected(self, wanted: bool) -> bool:
        if self._process and self._process.returncode is not None:
            last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise TransitError("internal", f"The demo's {self.name} stopped: {last_words}")
        try:
            return (await self.status())["connected"] is wanted
        except TransitError:
            return False

    async def _spawn(self, arguments: tuple[str, ...], **options: Any) -> asyncio.subprocess.Process:
        return await asyncio.create_subprocess_exec(
            *COMMAND, *arguments, env=self.environment, cwd=PACKAGE_ROOT, stdin=asyncio.subprocess.DEVNULL, **options
        )


async def until(condition: Callable[[], Awaitable[T]], what: str) -> T:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while not (value := await condition()):
                await asyncio.sleep(0.1)
            return value
    except TimeoutError:
        raise TransitError("internal", f"The demo waited {TIMEOUT_SECONDS} s for {what}, in vain.") from None
