"""Runs the daemon until it is told to stop."""

import asyncio
import signal
from typing import Any

import uvloop

from mesh.client.enrolment import require_enrolment
from mesh.client.folder import DataFolder
from mesh.daemon.app import Daemon
from mesh.daemon.sessions.processes import KnownHarnesses
from mesh.daemon.sockets.adapters import AdapterConsumer
from mesh.daemon.sockets.tools import ClientConsumer
from mesh.daemon.spool.database import Spool
from mesh.protocol.adapters.fallback import Fallback
from mesh.protocol.adapters.line import PaneFinder
from mesh.protocol.errors import TransitError
from mesh.runtime import processes
from mesh.runtime.sockets import serving
from mesh.runtime.tasks import Tasks, every

_STOP_SECONDS = 4
_SWEEP_SECONDS = 2
_FORGET_SECONDS = 60
_SENT_LOG_SWEEP_SECONDS = 3600


def run(
    folder: DataFolder, config: dict[str, Any], fallback: Fallback, find_pane: PaneFinder, harnesses: KnownHarnesses
) -> None:
    require_enrolment(folder)
    processes.prepare_to_serve()
    folder.create()
    if not processes.take_lock(folder.daemon_lock, timeout_seconds=10 if processes.is_supervised() else 2):
        raise TransitError("conflict", f"A daemon is already running in {folder.root}; see `transit status`.")
    uvloop.run(_serve(folder, config, fallback, find_pane, harnesses))


async def _serve(
    folder: DataFolder, config: dict[str, Any], fallback: Fallback, find_pane: PaneFinder, harnesses: KnownHarnesses
) -> None:
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    tasks = Tasks()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, stop.set)
    if processes.is_supervised():
        processes.when_supervisor_ends(lambda: signal.raise_signal(signal.SIGTERM))
    daemon = Daemon(
        folder, Spool(folder.spool), require_enrolment(folder), config, fallback, harnesses, find_tmux_pane=find_pane
    )

    async def sweep_sessions() -> None:
        daemon.registry.sweep()
        await daemon.spawner.close_ended_windows()

    async def forget_sessions() -> None:
        daemon.registry.forget_unresumable()

    async def sweep_sent_log() -> None:
        daemon.sent_log.forget_old(daemon.guards.briefing.retention_days)
        for agent in daemon.names.agents():
            daemon.router.drop_closed(agent)

    async with (
        serving(folder.daemon_socket, lambda: ClientConsumer(daemon)),
        serving(folder.agent_socket, lambda: AdapterConsumer(daemon)),
    ):
        tasks.keep_running(daemon.hub_link.run, daemon)
        tasks.keep_running(daemon.panes.run)
        tasks.keep_running(daemon.tmux_panes.run)
        tasks.keep_running(daemon.spawner.run)
        tasks.keep_running(daemon.calls.keep_answering)
        tasks.start(every(_SWEEP_SECONDS, sweep_sessions))
        tasks.start(every(_FORGET_SECONDS, forget_sessions))
        tasks.start(every(_SENT_LOG_SWEEP_SECONDS, sweep_sent_log))
        await stop.wait()
        processes.end_within(_STOP_SECONDS)
        tasks.cancel()
    await daemon.spool.flush()
