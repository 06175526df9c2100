"""The memory of hub and daemon at the usual load and at ten times that, and what a bystander notices of it."""

import asyncio
import contextlib
import json
import time
from urllib.parse import urlsplit

import psutil

from mesh.protocol.limits import MIB
from tests.bench.figures import p50, row
from tests.bench.load import Agent, milliseconds
from tests.support.agents import Refused
from tests.support.mesh import Mesh

SECONDS = 15
GUESTS = AGENTS = 5
WAITS_PER_GUEST = CALLS_PER_GUEST = 6
WAITS_PER_AGENT = 12
UNREAD_ANSWERS = 100  # of 60 kB each
_PAUSE_SECONDS = 1  # between one caller's calls, and after a refusal
# Each load is the usual one with so many times the callers, each of which asks so many times as much.
_LOADS = {"the usual load": (1, 1), "ten times the callers": (10, 1), "ten times as much from each": (1, 10)}


async def measure():
    rows = []
    for name, (callers, greed) in _LOADS.items():
        with Mesh() as mesh:
            peaks, delays = await _under_load(mesh, callers, greed)
        rows += [row(f"Peak RSS of the {part}, at {name}", peak / MIB, "MiB") for part, peak in peaks.items()]
        rows.append(row(f"A bystander's check_inbox at {name}, p50", p50(delays), "ms"))
        rows.append(row(f"A bystander's check_inbox at {name}, slowest", max(delays), "ms"))
    return rows


async def _under_load(mesh, callers, greed):
    beta = mesh.host("beta")
    bystander, deaf = await Agent.start(beta), beta.bare_agent()
    agents = [await Agent.start(beta) for _ in range(AGENTS * callers)]
    guests = [mesh.guest() for _ in range(GUESTS * callers)]
    guests[0].whoami()  # The hub loads the MCP SDK for its first guest.
    load = [_never_read(deaf, UNREAD_ANSWERS * callers * greed)]
    for guest in guests:
        load += [_keep_posting(guest, "wait_for_message") for _ in range(WAITS_PER_GUEST * greed)]
        load += [_keep_posting(guest, "read_inbox") for _ in range(CALLS_PER_GUEST * greed)]
    for agent in agents:
        load += [_keep_waiting(agent) for _ in range(WAITS_PER_AGENT * greed)]

    processes = {"hub": psutil.Process(mesh.hub.process.pid), "daemon": psutil.Process(beta.process.pid)}
    peaks, delays = dict.fromkeys(processes, 0), []
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in [*load, _keep_sampling(processes, peaks)]]
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            delays.append(await milliseconds(lambda: bystander.call("check_inbox")))
            await asyncio.sleep(0.1)
        for task in tasks:
            task.cancel()
    return peaks, delays


async def _keep_sampling(processes, peaks):
    while True:
        for part, process in processes.items():
            peaks[part] = max(peaks[part], process.memory_info().rss)
        await asyncio.sleep(0.02)


async def _keep_posting(guest, tool):
    url = urlsplit(guest.url)
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}})
    headers = guest.headers | {"Host": url.netloc, "Content-Length": len(body), "Connection": "close"}
    lines = ["POST /mcp HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", body]
    while True:
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        with contextlib.closing(writer):
            writer.write("\r\n".join(lines).encode())
            answer = await reader.read()
        assert b'"entries"' in answer or b"rate_limited" in answer, answer
        await asyncio.sleep(_PAUSE_SECONDS)


async def _keep_waiting(agent):
    while True:
        try:
            await agent.call("wait_for_message")
        except Refused as refused:
            assert refused.code == "rate_limited", refused
        await asyncio.sleep(_PAUSE_SECONDS)


async def _never_read(session, answers):
    """Each answer repeats the call's long rid. The daemon may hang up."""
    call = json.dumps({"t": "call", "rid": "x" * 60_000, "method": "whoami"}).encode() + b"\n"
    with session.connect("transit.sock") as connection, contextlib.suppress(ConnectionError):
        connection.setblocking(False)
        for _ in range(answers):
            await asyncio.get_running_loop().sock_sendall(connection, call)
        await asyncio.Event().wait()
