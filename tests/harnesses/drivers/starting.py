"""Starting Claude Code and Codex, which take prompts before their MCP servers are up."""

import contextlib

import psutil

from adapters.harnesses.relaying.tool_server import ToolServer
from mesh.client.folder import DataFolder
from tests.harnesses.terminal import until
from tests.support.basics import unique


def running(desk, word):
    """The desk's processes that have this word in their command line."""
    found = []
    for process in desk.terminal.processes():
        with contextlib.suppress(psutil.Error):
            found += [process] if word in process.cmdline() else []
    return found


def pinned(desk, program):
    """Finds the pinned copy, also from a harness's shell, whose profile may have reset PATH."""
    return ["/usr/bin/env", f"PATH={desk.env()['PATH']}", program]


def run_once(desk, command):
    return desk.terminal.open(["sh", "-c", '"$@"; echo "ended with $?"; cat', "sh", *command], desk.project, {})


def wait_for_tools(desk):
    """A test types sooner than any user."""
    for server in until(lambda: running(desk, "mcp"), "the MCP server to start"):
        with contextlib.suppress(psutil.NoSuchProcess):
            until(ToolServer(DataFolder(desk.node.data), server.ppid()).is_up, "the MCP server's handshake")


def answer_waiting_mail(desk, peer):
    role = desk.node.agent(name := unique("role"))
    role.close()
    until(lambda: peer.list_agents(query=role.address)["agents"][0]["status"] == "offline", "the role to be free")
    desk.model.when("Anyone there?", desk.driver.tool("send_message", to=peer.address, message="Here now."))
    peer.send_message(to=role.address, message="Anyone there?")
    desk.launch(TRANSIT_AGENT_NAME=name)
    answer = until(lambda: peer.drain(0.1), "the answer")[0]
    assert (answer.attrs["from"], answer.body) == (role.address, "Here now.")
