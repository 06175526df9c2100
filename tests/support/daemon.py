"""A real daemon in the test's own process. Its clock, its disk and its link to the hub move only when told to."""

import asyncio
import functools
from pathlib import Path

from mesh.client.config import SETTINGS
from mesh.client.enrolment import Enrolment
from mesh.client.folder import DataFolder
from mesh.daemon.app import Daemon
from mesh.daemon.sessions.processes import KnownHarnesses
from mesh.daemon.spool import database
from mesh.protocol.sockets import frames, wire
from mesh.protocol.tools import TOOLS

HOST = "alpha"
_NOWHERE = DataFolder(Path("/nonexistent"))
_CONFIG = {key: setting.default for key, setting in SETTINGS.items()} | {"send_rate": 0, "loop_limit": 0}
_HARNESSES = KnownHarnesses([])
_HARNESSES.ancestry = functools.cache(_HARNESSES.ancestry)  # Reading it would take most of a test's time.


class _Loop(asyncio.SelectorEventLoop):
    now = 1000.0

    def time(self):
        return self.now


class _MemorySpool(database.Spool):
    """Runs the real statements on a database in memory, and commits when `commit` is called."""

    def __init__(self, connection):
        self._path = _NOWHERE.spool
        self._loop = asyncio.get_running_loop()
        self._reader = self._writer = connection
        self._deferred, self._owed, self.jobs = [], [], []
        self._committer = self
        self._written_at = None
        self.id = self.fact("id")

    def submit(self, job):
        self.jobs.append(job)

    def commit(self):
        jobs, self.jobs = self.jobs, []
        if jobs:
            self._commit(jobs)()


class SteppedDaemon:
    """`daemon` is the real thing. Call into it through `run`, which lets its event loop deal with what follows."""

    def __init__(self):
        self.loop = _Loop()
        self.loop.set_exception_handler(lambda loop, context: self._failures.append(context))
        self._failures = []
        self._disk = database._open(Path(":memory:"))
        self.start()

    def start(self):
        """Starts the daemon from what is on its disk. For one that was running, that is a crash."""
        self._end_tasks()
        enrolment = Enrolment("http://hub.invalid", HOST)
        self.daemon = self.run(
            lambda: Daemon(_NOWHERE, _MemorySpool(self._disk), enrolment, _CONFIG, None, _HARNESSES, self.loop.time)
        )

    def copy_disk(self):
        self.wait(1)
        self.commit()
        return self._disk.serialize()

    def start_from(self, copy):
        """Starts the daemon on a copy of its disk, or with None, on an empty one."""
        self._disk.close()
        self._disk = database._open(Path(":memory:"))
        if copy:
            self._disk.deserialize(copy)
        self.start()

    def close(self):
        self._end_tasks()
        self.loop.close()
        self._disk.close()

    def run(self, action=lambda: None, *arguments):
        async def act():
            result = action(*arguments)
            await asyncio.sleep(0)
            while self.loop._ready:
                await asyncio.sleep(0)
            return result

        result = self.loop.run_until_complete(act())
        assert not self._failures, self._failures
        return result

    def commit(self):
        self.run(self.daemon.spool.commit)

    def wait(self, seconds):
        self.loop.now += seconds
        self.run()

    def send(self, sender, to, message, message_id=None, **more):
        """Gives the task of a `send_message` call."""
        arguments = TOOLS["send_message"].read_arguments({"to": to, "message": message} | more)
        arguments["message_id"] = message_id
        return self.run(self.loop.create_task, self.daemon.sender.send(sender, arguments))

    def connect(self, features=()):
        self.run(self.daemon.hub_link._greeted, wire.HelloOk("host_1", "org", list(features)), self.daemon)

    def cut(self):
        self.daemon.hub_link._note(ConnectionResetError())
        self.run(self.daemon.hub_link._disconnected, self.daemon)

    def hear(self, frame):
        # HubLink only logs a failure in `Daemon.hear`, so the test calls that itself.
        if isinstance(frame, wire.RpcResult):
            self.run(self.daemon.hub_link._hear, frame, self.daemon)
        else:
            self.run(self.daemon.hear, frame)

    def take(self):
        """Gives the frames that go up now, as the hub would read them."""
        return [copy for frame in self.daemon.outbox.take() for copy in wire.UP.decode(frames.encode(frame))]

    def _end_tasks(self):
        for task in asyncio.all_tasks(self.loop):
            task.cancel()
        for timer in self.loop._scheduled:
            timer.cancel()
        self.run()
