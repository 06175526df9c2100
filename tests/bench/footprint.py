"""What Transit's processes cost: to start, and to leave idle."""

import asyncio
import contextlib
import sys
import time
from functools import partial
from pathlib import Path

import psutil

from tests.bench.figures import BODY, across, interleaved, row
from tests.bench.load import Agent, milliseconds, run, start_mcp
from tests.support.basics import TRANSIT, until
from tests.support.mesh import Mesh

IDLE_SECONDS = 60
SESSIONS = 10
_IDLE_HARNESS = Path(__file__).with_name("idle_harness.py")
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
_SERVERS = {"transit": [TRANSIT, "mcp"], "bare": [sys.executable, "-c", _BARE_SERVER]}


async def start_up():
    with Mesh() as mesh:
        recipient, env = await Agent.start(mesh.host("beta")), mesh.hub.env()
        mcp = await interleaved({name: partial(_to_tool_list, command, env) for name, command in _SERVERS.items()}, 9)
        commands = {
            "send": [TRANSIT, "send", recipient.address, BODY, "--as-operator"],
            "python": [sys.executable, "-c", "pass"],
        }
        timed = await interleaved(
            {n: partial(milliseconds, partial(run, *c, env=env)) for n, c in commands.items()}, 31
        )
        await recipient.all_acknowledged()
        assert len(recipient.arrivals) == 31
    ours, bare = across(mcp["transit"]), across(mcp["bare"])
    return [
        row("transit mcp, time to the tool list", ours, "ms"),
        row("The same for the first session, for which the daemon loads the SDK", mcp["transit"][0], "ms"),
        row("A bare server, time to the tool list", bare, "ms"),
        row("transit mcp's time to the tool list, over a bare server's", ours / bare, "×", "≤ 0.2"),
        row("transit send, whole process", across(timed["send"]), "ms"),
        row("transit send, over python -c pass", across(timed["send"]) / across(timed["python"]), "×", "≤ 6"),
    ]


async def sessions():
    with Mesh() as mesh:
        beta = mesh.host("beta")
        daemon = psutil.Process(beta.process.pid)
        async with contextlib.AsyncExitStack() as stack:
            bare = _pss([await stack.enter_async_context(_listed(_SERVERS["bare"], {})) for _ in range(SESSIONS)])
        async with contextlib.AsyncExitStack() as stack:
            servers = [
                await stack.enter_async_context(_listed(_SERVERS["transit"], beta.env())) for _ in range(SESSIONS)
            ]
            ours = _pss([daemon, *(process for server in servers for process in _tree(server.pid))])
            daemon_alone = _pss([daemon])
        return [
            row("Ten sessions' transit mcp and their daemon, PSS", ours, "MiB"),
            row("Of that, the daemon", daemon_alone, "MiB"),
            row("Ten bare servers, PSS", bare, "MiB"),
            row("Ten sessions' transit mcp and their daemon, over ten bare servers", ours / bare, "×", "≤ 0.35"),
            row("One more idle Claude Code session, PSS", await _one_more_session(beta, "claude"), "MiB", "≤ 30"),
            row("One more idle Codex session, PSS", await _one_more_session(beta, "codex"), "MiB", "≤ 30"),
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
            pss = _pss(tree)
            cpu = (_cpu_seconds(tree) - before[name]) / IDLE_SECONDS * 100
            rows += [
                row(f"Idle {name}, PSS", pss, "MiB", f"≤ {most}"),
                row(f"Idle {name}, CPU", cpu, "% of a core", "< 0.5"),
            ]
        return rows


async def _to_tool_list(command, env):
    started = time.perf_counter()
    async with _listed(command, env):
        return (time.perf_counter() - started) * 1000


@contextlib.asynccontextmanager
async def _listed(command, env):
    """Gives the process of an MCP server that has listed its tools."""
    process, lines = await start_mcp(command, env)
    try:
        assert (await lines.ask({"jsonrpc": "2.0", "method": "tools/list"}))["result"]["tools"]
        yield psutil.Process(process.pid)
    finally:
        lines.close()
        await process.wait()


async def _one_more_session(node, harness):
    """Gives what the daemon and all that the sessions run grow by, for each session from the second to the sixth."""
    (program := node.mesh.root / harness).symlink_to(Path(sys.executable).resolve())
    harnesses, totals = [], []
    async with contextlib.AsyncExitStack() as stack:
        for count in (1, 6):
            while len(harnesses) < count:
                harnesses.append(
                    await stack.enter_async_context(_listed([program, _IDLE_HARNESS, TRANSIT], node.env()))
                )
            await asyncio.sleep(5)  # The hooks that have nothing to do end.
            until(lambda count=count: _with_adapter(node, harness) == count, "the sessions to register")
            children = [child for each in harnesses for child in each.children(recursive=True)]
            totals.append(_pss([psutil.Process(node.process.pid), *children]))
    return (totals[1] - totals[0]) / 5


def _with_adapter(node, harness):
    return sum(agent["adapter"] == harness for agent in node.cli("status")["agents"])


def _pss(processes):
    return sum(each.memory_full_info().pss for each in processes if each.status() != psutil.STATUS_ZOMBIE) / _MIB


def _tree(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def _cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)
