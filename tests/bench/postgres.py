"""A hub on PostgreSQL and Redis: one process, and two with every message crossing between them."""

import asyncio
import statistics
import threading
from functools import partial

import psycopg

from tests.bench.figures import across, interleaved, p50, p99, row
from tests.bench.load import Agent, latencies, rate
from tests.bench.messages import SENDERS
from tests.postgres.cluster import ClusterMesh
from tests.postgres.services import Postgres, Redis
from tests.support.mesh import Mesh

_SENDS_EACH = 50
_SAMPLE_SECONDS = 0.005
_IS_LOCKED = """
SELECT count(*) FROM pg_locks JOIN pg_database ON pg_database.oid = database
WHERE locktype = 'advisory' AND granted AND datname = current_database()"""


async def measure():
    with (
        Postgres() as postgres,
        Redis() as redis,
        Redis() as other_redis,
        ClusterMesh(postgres.url, redis.url) as one,
        ClusterMesh(postgres.url, other_redis.url) as two,
        Mesh() as embedded,
    ):
        one.hub.second.kill()
        cases = {("SQLite", "rate"): partial(rate, await _pairs(embedded, embedded.host("beta")), _SENDS_EACH)}
        senders = []
        for name, mesh, url in (("one process", one, one.hub.url), ("two processes", two, two.hub.second.url)):
            pairs = await _pairs(mesh, mesh.host("beta", url=url))
            senders.append(sender := await Agent.start(mesh.hub, mcp=True))
            recipient = pairs[0][1]
            send = partial(sender.send, recipient.address, through_mcp=True)
            cases[name, "latency"] = partial(latencies, send, [recipient], 100)
            cases[name, "rate"] = partial(rate, pairs, _SENDS_EACH)
            cases[name, "lock"] = partial(_percent_locked, mesh.backends["TRANSIT_DATABASE_URL"], cases[name, "rate"])
        runs = await interleaved(cases)
        for sender in senders:
            await sender.close()
    on_sqlite = across(runs["SQLite", "rate"])
    rows = [row("SQLite: 32 senders at the socket", on_sqlite, "/s")]
    for name, target in (("one process", "≥ 0.5"), ("two processes", "")):
        rows += [
            row(f"PostgreSQL, {name}: another daemon, p50", across(runs[name, "latency"], p50), "ms"),
            row(f"PostgreSQL, {name}: another daemon, p99", across(runs[name, "latency"], p99), "ms"),
            row(f"PostgreSQL, {name}: 32 senders at the socket", across(runs[name, "rate"]), "/s"),
            row(f"PostgreSQL, {name}: that rate over SQLite's", across(runs[name, "rate"]) / on_sqlite, "×", target),
            row(f"PostgreSQL, {name}: share of that time under the write lock", across(runs[name, "lock"]), "%"),
        ]
    return rows


async def _pairs(mesh, other_host):
    return [(await Agent.start(mesh.hub), await Agent.start(other_host)) for _ in range(SENDERS)]


async def _percent_locked(database_url, load):
    """Looks at the lock every few milliseconds. That costs the load some time, so the rate has a run of its own."""
    is_over = threading.Event()

    def sample():
        seen = []
        with psycopg.connect(database_url, autocommit=True) as connection:
            while not is_over.wait(_SAMPLE_SECONDS):
                seen += connection.execute(_IS_LOCKED).fetchone()
        return seen

    sampling = asyncio.create_task(asyncio.to_thread(sample))
    try:
        await load()
    finally:
        is_over.set()
    return 100 * statistics.mean(await sampling)
