"""What Transit is measured against: hcom, NATS JetStream, and a bare SQLite commit."""

import asyncio
import contextlib
import json
import shutil
import sqlite3
import subprocess
import time

from tests.bench.figures import BODY
from tests.bench.load import run
from tests.support.http import free_port


class Hcom:
    def __init__(self, folder):
        self._program = shutil.which("hcom")
        assert self._program, "hcom is not on PATH; use `make bench`"
        # A fresh flag keeps it from checking for updates.
        (flags := folder / "hcom" / ".tmp" / "flags").mkdir(parents=True)
        (flags / "update_check").touch()
        self._env = {"HOME": str(folder), "HCOM_DIR": str(folder / "hcom"), "PATH": "/usr/bin:/bin"}
        for name in ("alice", "bobby"):
            subprocess.run([self._program, "start", "--as", name], env=self._env, check=True, capture_output=True)

    async def latencies(self, count=100):
        """From just before `hcom send` starts until a waiting listener has printed the message."""
        samples = []
        for _ in range(count):
            listener = await self._listen(10)
            await asyncio.sleep(0.08)
            started = time.perf_counter()
            sending = asyncio.create_task(self._send())
            assert BODY.strip() in (await listener.stdout.readline()).decode()
            samples.append((time.perf_counter() - started) * 1000)
            await asyncio.gather(sending, listener.wait())
        return samples

    async def rate(self, senders=32, each=6):
        """Sends a second. They are drained and counted afterwards, outside the time."""

        async def stream():
            for _ in range(each):
                await self._send()

        started = time.perf_counter()
        await asyncio.gather(*(stream() for _ in range(senders)))
        elapsed, received = time.perf_counter() - started, 0
        while received < senders * each:
            drained = (await (await self._listen(1)).communicate())[0].count(BODY.strip().encode())
            assert drained, f"hcom delivered only {received}"
            received += drained
        return senders * each / elapsed

    def _send(self):
        return run(self._program, "send", "--name", "alice", "--quiet", "@bobby", "--", BODY, env=self._env)

    def _listen(self, seconds):
        command = [self._program, "listen", "--name", "bobby", "--json", "--timeout", str(seconds)]
        return asyncio.create_subprocess_exec(
            *command, env=self._env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )


class Nats:
    """JetStream with `sync_interval: always`, which needs nats-server 2.10 or later on PATH."""

    def __init__(self, folder):
        self._port, self._config, self._store = free_port(), folder / "nats.conf", folder / "nats"
        self._config.write_text(
            f'listen: "127.0.0.1:{self._port}"\njetstream {{ store_dir: {json.dumps(str(self._store))}, '
            "sync_interval: always }\n"
        )
        self._command = [shutil.which("nats-server") or "false", "-c", self._config]
        self.is_available = subprocess.run([*self._command, "-t"], capture_output=True, check=False).returncode == 0

    async def rate(self, senders=32, each=100):
        import nats

        shutil.rmtree(self._store, ignore_errors=True)
        server = await asyncio.create_subprocess_exec(*self._command, env={}, stderr=subprocess.PIPE)
        try:
            while b"Server is ready" not in (line := await server.stderr.readline()):
                assert line, "nats-server stopped"
            clients = [await nats.connect(f"nats://127.0.0.1:{self._port}") for _ in range(senders + 1)]
            measured = await self._stream(clients[0].jetstream(), [each.jetstream() for each in clients[1:]], each)
            for client in clients:
                await client.close()
            return measured
        finally:
            server.terminate()
            await server.communicate()

    async def _stream(self, consumer, publishers, each):
        total, consumed, finished = len(publishers) * each, [], asyncio.Event()

        async def consume(message):
            await message.ack()
            consumed.append(message.metadata.sequence.stream)
            if len(consumed) == total:
                finished.set()

        async def publish(publisher):
            for _ in range(each):
                await publisher.publish("mail", BODY.encode(), timeout=60)

        await consumer.add_stream(name="mail", subjects=["mail"])
        await consumer.subscribe("mail", durable="reader", cb=consume, manual_ack=True)
        started = time.perf_counter()
        await asyncio.gather(*map(publish, publishers), asyncio.wait_for(finished.wait(), 120))
        assert len(set(consumed)) == total
        return total / (time.perf_counter() - started)


async def sqlite_commit_rate(folder, commits=1000):
    with contextlib.closing(sqlite3.connect(folder / "floor.sqlite3", isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE IF NOT EXISTS mail (id UNIQUE, body)"
        )
        started = time.perf_counter()
        for _ in range(commits):
            database.execute("INSERT INTO mail VALUES (randomblob(8), ?)", [BODY])
        return commits / (time.perf_counter() - started)
