"""What Transit's processes cost: to start, and to leave idle."""

import asyncio
import sys
import time
from functools import partial

import psutil

from tests.bench.figures import BODY, across, interleaved, row
from tests.bench.load import Agent, milliseconds, run, start_mcp
from tests.support.basics import TRANSIT
from tests.support.mesh import Mesh

IDLE_SECONDS = 60
_MIB = 1 << 20
_BARE_SERVER = """
import asyncio, mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

async def tools(context, params):
    return types.ListToolsResult(tools=[types.Tool(name="echo", input_schema={"type": "object"})])

async def main():
    server = Server("bare", on_list_tools=tools)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

asyncio.run(main())
"""


async def start_up():
    with Mesh() as mesh:
        recipient, env = await Agent.start(mesh.host("beta")), mesh.hub.env()
        servers = {"transit": [TRANSIT, "mcp"], "bare": [sys.executable, "-c", _BARE_SERVER]}
        mcp = await interleaved({name: partial(_to_tool_list, command, env) for name, command in servers.items()}, 9)
        commands = {
            "send": [TRANSIT, "send", recipient.address, BODY, "--as-operator"],
            "python": [sys.executable, "-c", "pass"],
        }
        timed = await interleaved(
            {n: partial(milliseconds, partial(run, *c, env=env)) for n, c in commands.items()}, 31
        )
        await recipient.all_acknowledged()
        assert len(recipient.arrivals) == 31
    seconds, memory = ({name: across([each[n] for each in mcp[name]]) for name in mcp} for n in (0, 1))
    return [
        row("transit mcp, time to the tool list", seconds["transit"] * 1000, "ms"),
        row(
            "transit mcp's time to the tool list, over a bare server's",
            seconds["transit"] / seconds["bare"],
            "×",
            "≤ 1.2",
        ),
        row("transit mcp's memory, over a bare server's", memory["transit"] / memory["bare"], "×", "≤ 1.2"),
        row("transit send, whole process", across(timed["send"]), "ms"),
        row("transit send, over python -c pass", across(timed["send"]) / across(timed["python"]), "×", "≤ 6"),
    ]


async def idle():
    with Mesh() as mesh:
        beta = mesh.host("beta")
        sender, recipient = await Agent.start(mesh.hub), await Agent.start(beta)
        await recipient.arrival(await sender.send(recipient.address))
        await asyncio.sleep(60)  # the task cluster starts, and runs its schedules for the first time
        trees = {name: _tree(node.process.pid) for name, node in (("serve", mesh.hub), ("daemon", beta))}
        before = {name: _cpu_seconds(tree) for name, tree in trees.items()}
        await asyncio.sleep(IDLE_SECONDS)
        rows = []
        for (name, tree), most in zip(trees.items(), (230, 60), strict=True):
            pss = sum(process.memory_full_info().pss for process in tree) / _MIB
            cpu = (_cpu_seconds(tree) - before[name]) / IDLE_SECONDS * 100
            rows += [
                row(f"Idle {name}, PSS", pss, "MiB", f"≤ {most}"),
                row(f"Idle {name}, CPU", cpu, "% of a core", "< 0.5"),
            ]
        return rows


async def _to_tool_list(command, env):
    started = time.perf_counter()
    process, lines = await start_mcp(command, env)
    assert (await lines.ask({"jsonrpc": "2.0", "method": "tools/list"}))["result"]["tools"]
    measured = time.perf_counter() - started, psutil.Process(process.pid).memory_info().rss
    lines.close()
    await process.wait()
    return measured


def _tree(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def _cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)
