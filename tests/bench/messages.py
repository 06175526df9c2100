"""Latency and rate of messages, beside the peers."""

import asyncio
import json
import time
from functools import partial
from urllib.parse import urlsplit

from tests.bench.figures import BODY, across, interleaved, p50, p99, row
from tests.bench.load import Agent, latencies, rate
from tests.bench.peers import Hcom, Nats, sqlite_commit_rate
from tests.support.ingest import event
from tests.support.mesh import Mesh

SENDERS = 32


async def latency():
    with Mesh() as mesh:
        beta, hcom = mesh.host("beta"), Hcom(mesh.root)
        sender = await Agent.start(mesh.hub, mcp=True)
        far, near = await Agent.start(beta), await Agent.start(mesh.hub)
        members = [await Agent.start(beta) for _ in range(64)]
        room = (await sender.call("create_room", name="crowd"))["room"]
        for member in members:
            await member.call("join_room", room=room)

        def to(address, recipients, count=200):
            return partial(latencies, partial(sender.send, address, through_mcp=True), recipients, count)

        webhook = await _webhook(mesh.source(far.address))
        runs = await interleaved({
            "hcom": hcom.latencies,
            "far": to(far.address, [far]),
            "near": to(near.address, [near]),
            "room": partial(_spaced, to(room, members, 1), members),
            "ingest": partial(latencies, webhook, [far]),
        })  # fmt: skip
        await sender.close()
    median = {name: across(samples, p50) for name, samples in runs.items()}
    tail = {name: across(samples, p99) for name, samples in runs.items()}
    return [
        row("hcom, send to listener, p50", median["hcom"], "ms"),
        row("hcom, send to listener, p99", tail["hcom"], "ms"),
        row("MCP call to an adapter on another daemon, p50", median["far"], "ms"),
        row("Another daemon, p50 over hcom's", median["far"] / median["hcom"], "×", "≤ 0.6"),
        row("MCP call to an adapter on another daemon, p99", tail["far"], "ms"),
        row("Another daemon, p99 over hcom's", tail["far"] / tail["hcom"], "×", "≤ 1"),
        row("MCP call to an adapter on the same host, p50", median["near"], "ms"),
        row("Same host, p50 over hcom's", median["near"] / median["hcom"], "×", "≤ 0.35"),
        row("MCP call to an adapter on the same host, p99", tail["near"], "ms"),
        row("Same host, p99 over hcom's", tail["near"] / tail["hcom"], "×", "≤ 1"),
        row("Post to a room of 64, over a direct message", median["room"] / median["far"], "×", "≤ 6"),
        row("Ingest to adapter, over a direct message", median["ingest"] / median["far"], "×", "≤ 2"),
    ]


async def throughput():
    with Mesh() as mesh:
        beta, hcom, nats = mesh.host("beta"), Hcom(mesh.root), Nats(mesh.root)
        pairs = [(await Agent.start(mesh.hub, mcp=True), await Agent.start(beta)) for _ in range(SENDERS)]
        cases = {
            "hcom": hcom.rate,
            "mcp": partial(rate, pairs, 50, through_mcp=True),
            "socket": partial(rate, pairs, 100),
            "sqlite": partial(sqlite_commit_rate, mesh.root),
        }
        runs = await interleaved(cases | ({"nats": nats.rate} if nats.is_available else {}))
        for sender, _ in pairs:
            await sender.close()
    rates = {name: across(results) for name, results in runs.items()}
    rows = [
        row("hcom, 32 senders", rates["hcom"], "/s"),
        row("32 senders through transit mcp", rates["mcp"], "/s"),
        row("Through transit mcp, over hcom's rate", rates["mcp"] / rates["hcom"], "×", "≥ 4"),
        row("One-row SQLite commits", rates["sqlite"], "/s"),
        row("32 senders at the daemon's socket", rates["socket"], "/s"),
    ]
    if "nats" not in rates:
        return [*rows, row("At the socket, over SQLite's rate", rates["socket"] / rates["sqlite"], "×", "≥ 0.7")]
    return [
        *rows,
        row("NATS JetStream syncing always, 32 publishers", rates["nats"], "/s"),
        row("At the socket, over NATS's rate", rates["socket"] / rates["nats"], "×", "≥ 0.8"),
    ]


async def _spaced(one_post, members, count=40):
    """Each post is timed alone, once the last one's 64 acknowledgements are in."""
    samples = []
    for _ in range(count):
        samples += await one_post()
        await members[-1].all_acknowledged()
    return samples


async def _webhook(source):
    url = urlsplit(source.url)
    reader, writer = await asyncio.open_connection(url.hostname, url.port)

    async def post():
        nonlocal reader, writer
        if reader.at_eof():
            reader, writer = await asyncio.open_connection(url.hostname, url.port)
        body, now = event(content=BODY), str(int(time.time()))
        head = (
            f"POST {url.path} HTTP/1.1\r\nHost: {url.netloc}\r\nContent-Length: {len(body)}\r\n"
            f"Transit-Timestamp: {now}\r\nTransit-Signature: {source.signature(now, body)}\r\n\r\n"
        )
        writer.write(head.encode() + body)
        await reader.readuntil(b"\r\n\r\n")
        return json.loads(await reader.readuntil(b"}"))["delivery_id"]

    return post
