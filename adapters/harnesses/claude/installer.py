"""Installs the plugin where Claude Code loads it unasked: in its skills folder, with no marketplace and no copy."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from adapters.harnesses.claude.process import config_folder
from adapters.harnesses.installing.installer import Installer, Item, Launch, OwnFile, Part, Problem, skill_file
from adapters.harnesses.installing.user_files import read_settings
from mesh import __version__
from mesh.protocol.tools import TOOLS

_TOOL_PREFIX = "mcp__plugin_transit_transit__"
_PLUGIN_ID = "transit@skills-dir"
_LONGEST_TIMEOUT_SECONDS = 2_000_000  # just under what a JavaScript timer holds


class ClaudeInstaller(Installer):
    def home(self) -> Path:
        return config_folder()

    def parts(self, launch: Launch) -> Sequence[Part]:
        # Not `skills/transit`, which is where `npx skills add` links the bare skill.
        plugin = self.home() / "skills" / "transit-mesh"
        command, *arguments = launch.command("mcp")
        documents = {
            ".claude-plugin/plugin.json": {
                "name": "transit",
                "version": __version__,
                "description": "Messages from and to other agents, through Transit",
            },
            ".mcp.json": {
                "mcpServers": {"transit": {"command": command, "args": arguments, "env": launch.environment}}
            },
            "hooks/hooks.json": {"hooks": _hooks(launch)},
            "monitors/monitors.json": [
                {"name": "transit-inbox", "description": "Transit inbox", "command": _listen(launch)}
            ],
        }
        return [
            *(OwnFile(plugin / name, json.dumps(document, indent=2) + "\n") for name, document in documents.items()),
            skill_file(plugin),
            *(Item(self._settings, ("permissions", "allow"), rule) for rule in _allowed()),
        ]

    def problems(self) -> Iterable[Problem]:
        settings = read_settings(self._settings)
        plugins = settings.get("enabledPlugins")
        if isinstance(plugins, dict) and plugins.get(_PLUGIN_ID) is False:
            yield Problem("Transit's plugin is disabled.", f"Run `claude plugin enable {_PLUGIN_ID}`.")
        if settings.get("disableAllHooks"):
            yield Problem(
                "Hooks are off, so Transit cannot follow a clear or reach a session without monitors.",
                f"Remove disableAllHooks from {self._settings}.",
            )
        if (inbound := settings.get("crossSessionInbound")) in ("hold", "refuse"):
            yield Problem(
                f"Claude Code is set to {inbound} messages from other sessions, Transit's included.",
                f"Remove crossSessionInbound from {self._settings}.",
            )

    @property
    def _settings(self) -> Path:
        return self.home() / "settings.json"


def _allowed() -> list[str]:
    tools = [_TOOL_PREFIX + tool.name for tool in TOOLS.values() if not tool.needs_approval]
    return [*tools, "Skill(transit:transit)"]


def _listen(launch: Launch, *options: str) -> str:
    return "exec " + launch.shell_command("adapter", "listen", "--harness", "claude", *options)


def _hooks(launch: Launch) -> dict[str, object]:
    record = {"type": "command", "command": launch.hook_command("claude"), "timeout": 10}
    lasting = {"type": "command", "timeout": _LONGEST_TIMEOUT_SECONDS}
    background = lasting | {"command": _listen(launch, "--role", "background"), "async": True}
    rewake = lasting | {"command": _listen(launch, "--role", "rewake"), "asyncRewake": True}
    events: dict[str, list[object]] = {
        "SessionStart": [record, background, rewake],
        "UserPromptSubmit": [record, rewake],
        "Stop": [record, background, rewake],
        "StopFailure": [record],
    }
    return {event: [{"hooks": hooks}] for event, hooks in events.items()}
