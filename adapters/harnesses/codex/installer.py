"""Adds Transit's tools, its adapter and the skill to Codex."""

from collections.abc import Sequence
from pathlib import Path

from adapters.harnesses.installing.installer import Installer, Launch, Part, Value, folder_from, skill_file
from mesh.protocol import limits
from mesh.protocol.tools import TOOLS

_STARTUP_SECONDS = 120  # a server that misses this on a loaded machine is gone for the whole session


class CodexInstaller(Installer):
    def home(self) -> Path:
        return folder_from("CODEX_HOME", "~/.codex")

    def parts(self, launch: Launch) -> Sequence[Part]:
        # The tools get no variable of the user's: under the shared server it would be the first window's.
        tools = _server(launch, "mcp") | {
            "tool_timeout_sec": limits.FILE_CALL_SECONDS,
            "default_tools_approval_mode": "approve",
            "tools": {tool.name: {"approval_mode": "prompt"} for tool in TOOLS.values() if tool.needs_approval},
        }
        adapter = _server(launch, "adapter", "listen", "--harness", "codex") | {"env_vars": ["TRANSIT_AGENT_NAME"]}
        config = self.home() / "config.toml"
        return [
            Value(config, ("mcp_servers", "transit"), tools),
            Value(config, ("mcp_servers", "transit-inbox"), adapter),
            skill_file(self.home()),
        ]


def _server(launch: Launch, *arguments: str) -> dict[str, object]:
    command, *rest = launch.command(*arguments)
    return {"command": command, "args": rest, "env": launch.environment, "startup_timeout_sec": _STARTUP_SECONDS}
