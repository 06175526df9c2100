"""Transit against itself: a large ledger, many hosts, a long backlog, and slow work beside sends."""

import asyncio
import json
import os
from functools import partial

import psutil
from websockets.asyncio.client import connect

from tests.bench.console import signed_in
from tests.bench.figures import BODY, across, interleaved, p50, p99, row
from tests.bench.filling import fill, run_in_django
from tests.bench.load import Agent, latencies, milliseconds, run
from tests.support.basics import TRANSIT
from tests.support.mesh import Mesh

HOSTS, AGENTS_EACH = 500, 10
_ENROL = f"""
from mesh.ledger.membership import hosts
for n in range({HOSTS}):
    print(hosts.enrol(hosts.invite(f"extra-{{n}}")["code"], "")["device_token"])
"""


async def large_ledger():
    with Mesh() as empty, Mesh() as full:
        pairs = {mesh: await _pair(mesh) for mesh in (empty, full)}
        await asyncio.to_thread(fill, full.hub, 1_000_000, [agent.address for agent in pairs[full]])
        cases = {}
        for mesh, (sender, recipient) in pairs.items():
            cases["send", mesh] = partial(latencies, partial(sender.send, recipient.address), [recipient])
            cases["check_inbox", mesh] = partial(_calls, recipient, "check_inbox")
            cases["read_inbox", mesh] = partial(_newest_page, recipient)
        runs = await interleaved(cases)
        rows = [
            row(
                f"{name} with 1,000,000 messages, over none",
                across(runs[name, full], p50) / across(runs[name, empty], p50),
                "×",
                "≤ 1.3",
            )
            for name in ("send", "check_inbox", "read_inbox")
        ]
        return rows + await _beside_slow_work(full, *pairs[full])


async def many_hosts():
    with Mesh() as small, Mesh() as large:
        pairs = {mesh: await _pair(mesh) for mesh in (small, large)}
        cases = {mesh: partial(latencies, partial(a.send, b.address), [b]) for mesh, (a, b) in pairs.items()}
        tokens = run_in_django(large.hub, _ENROL).split()
        await cases[large]()
        hub = psutil.Process(large.hub.process.pid)
        before = hub.memory_info().rss
        links = [await _idle_host(large.url, token) for token in tokens]
        runs = await interleaved(cases)
        grown = hub.memory_info().rss - before
        assert sum(host["agents"] for host in large.hub.cli("host", "list")["hosts"]) == HOSTS * AGENTS_EACH + 2
        for link in links:
            link.cancel()
    return [
        row(
            "p50 with 500 hosts of 10 agents, over two hosts",
            across(runs[large], p50) / across(runs[small], p50),
            "×",
            "≤ 2",
        ),
        row("Hub memory a host", grown / HOSTS / 1024, "KiB", "≤ 200"),
    ]


async def open_requests():
    """The grace is short, so that the timers check every request several times during the runs."""
    with Mesh() as none, Mesh(TRANSIT_STALL_SECONDS="20") as many:
        pairs = {mesh: await _pair(mesh) for mesh in (none, many)}
        worker = await Agent.start(many.hub)
        worker.detach()
        for _ in range(10):
            ask = partial((await Agent.start(many.hub)).call, "send_message", to=worker.address, message=BODY)
            for _ in range(20):
                await asyncio.gather(*(ask(expect_reply_seconds=3600) for _ in range(50)))
        assert len(many.hub.cli("request", "list")["requests"]) == 10_000
        cases = {mesh: partial(latencies, partial(a.send, b.address), [b], 1000) for mesh, (a, b) in pairs.items()}
        runs = await interleaved(cases)
    return [
        row(
            f"{name} with 10,000 open requests, over none", across(runs[many], of) / across(runs[none], of), "×", target
        )
        for name, of, target in (("p50", p50, "≤ 1.3"), ("p99", p99, ""))
    ]


async def backlog():
    with Mesh() as mesh:
        sender, recipient = await _pair(mesh)

        async def drain(count):
            recipient.detach()
            ids = []
            for _ in range(count // 100):
                ids += await asyncio.gather(*(sender.send(recipient.address) for _ in range(100)))

            async def take_all():
                await recipient.attach()
                for id in ids:
                    await recipient.arrival(id)
                await recipient.all_acknowledged()

            return await milliseconds(take_all)

        runs = await interleaved({count: partial(drain, count) for count in (1000, 10_000)}, runs=3)
    return [
        row("Draining a backlog of 10,000", across(runs[10_000]) / 1000, "s"),
        row("Draining 10,000, over 1,000", across(runs[10_000]) / across(runs[1000]), "×", "≤ 12"),
    ]


async def _pair(mesh):
    return await Agent.start(mesh.hub), await Agent.start(mesh.host("beta"))


async def _calls(agent, tool, **arguments):
    return [await milliseconds(partial(agent.call, tool, **arguments)) for _ in range(100)]


async def _newest_page(agent):
    return await _calls(agent, "read_inbox", after=(await agent.call("check_inbox"))["latest_seq"] - 50)


async def _beside_slow_work(mesh, sender, recipient):
    send = partial(sender.send, recipient.address)
    browser = signed_in(mesh)

    async def beside(work):
        task = asyncio.create_task(work())
        samples = await latencies(send, [recipient], count=1, keep_going=lambda: not task.done())
        await task
        return samples

    async def overview():
        for _ in range(10):
            await asyncio.to_thread(lambda: browser.open(f"{mesh.url}/admin/").read())
            await asyncio.sleep(0.2)

    async def back_up():
        await run(TRANSIT, "backup", mesh.root / "bench.backup", env=mesh.hub.env())
        (mesh.root / "bench.backup").unlink()

    async def sweep():
        env = mesh.hub.env({"TRANSIT_RETENTION_DAYS": "0"})
        process = await asyncio.create_subprocess_exec(TRANSIT, "prune", env=env, stdout=asyncio.subprocess.DEVNULL)
        await asyncio.sleep(6)  # a million bodies take far longer; the next run carries on
        assert process.returncode is None
        process.terminate()
        await process.wait()

    async def at_rest():
        await asyncio.to_thread(os.sync)  # the disk is still busy with what the last case wrote
        await asyncio.sleep(5)
        return await latencies(send, [recipient], 400)

    cases = {"quiet": at_rest}
    work = {"the admin's overview": overview, "a backup": back_up, "a retention sweep": sweep}
    runs = await interleaved(cases | {name: partial(beside, each) for name, each in work.items()}, runs=3)
    quiet = across(runs["quiet"], p99)
    return [
        row("Quiet p99 with 1,000,000 messages", quiet, "ms"),
        *(row(f"p99 during {name}, over quiet", across(runs[name], p99) / quiet, "×", "≤ 3") for name in work),
    ]


async def _idle_host(url, token):
    """A host that speaks the wire's core frames: it lists its agents, and answers pings."""
    headers = {"Authorization": f"Bearer {token}"}
    address = url.replace("http", "ws") + "/api/daemon/ws"
    socket = await connect(address, additional_headers=headers, proxy=None, compression=None, ping_interval=None)
    roster = [{"name": f"agent-{n}", "kind": "pi", "status": "idle", "cwd": "/project"} for n in range(AGENTS_EACH)]
    settled = {"t": "rpc", "rid": 1, "method": "check_inbox", "agent": "agent-0"}
    for frame in ({"t": "hello", "proto": 1}, {"t": "roster", "agents": roster}, settled):
        await socket.send(json.dumps(frame))
    while "rpc_result" not in await socket.recv():
        pass

    async def answer_pings():
        async with socket:
            async for _ in socket:
                await socket.send('{"t":"pong"}')

    return asyncio.create_task(answer_pings())
