"""A hub on PostgreSQL and Redis: one process, and two with every message crossing between them."""

from functools import partial

from tests.bench.figures import across, interleaved, p50, p99, row
from tests.bench.load import Agent, latencies, rate
from tests.bench.messages import SENDERS
from tests.postgres.cluster import ClusterMesh
from tests.postgres.services import Postgres, Redis


async def measure():
    with (
        Postgres() as postgres,
        Redis() as redis,
        Redis() as other_redis,
        ClusterMesh(postgres.url, redis.url) as one,
        ClusterMesh(postgres.url, other_redis.url) as two,
    ):
        one.hub.second.kill()
        cases, senders = {}, []
        for name, mesh, url in (("one process", one, one.hub.url), ("two processes", two, two.hub.second.url)):
            beta = mesh.host("beta", url=url)
            pairs = [(await Agent.start(mesh.hub), await Agent.start(beta)) for _ in range(SENDERS)]
            senders.append(sender := await Agent.start(mesh.hub, mcp=True))
            recipient = pairs[0][1]
            send = partial(sender.send, recipient.address, through_mcp=True)
            cases[name, "latency"] = partial(latencies, send, [recipient], 100)
            cases[name, "rate"] = partial(rate, pairs, 50)
        runs = await interleaved(cases)
        for sender in senders:
            await sender.close()
    return [
        figure
        for name in ("one process", "two processes")
        for figure in (
            row(f"PostgreSQL, {name}: another daemon, p50", across(runs[name, "latency"], p50), "ms"),
            row(f"PostgreSQL, {name}: another daemon, p99", across(runs[name, "latency"], p99), "ms"),
            row(f"PostgreSQL, {name}: 32 senders at the socket", across(runs[name, "rate"]), "/s"),
        )
    ]
