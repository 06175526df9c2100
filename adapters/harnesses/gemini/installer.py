"""Adds Transit's tools, its hooks and the skill to Gemini CLI, and turns the tmux line on for it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import tomlkit

from adapters.harnesses.installing.installer import Launch, OwnFile, Part, Problem, folder_from, skill_file
from adapters.harnesses.installing.settings_json import SettingsInstaller
from mesh.protocol.tools import TOOLS

_EVENTS = ("SessionStart", "BeforeAgent", "Notification", "AfterTool", "AfterAgent")
_HOOK_MILLISECONDS = 60_000


class GeminiInstaller(SettingsInstaller):
    def home(self) -> Path:
        return folder_from("GEMINI_CLI_HOME", "~") / ".gemini"

    def parts(self, launch: Launch) -> Sequence[Part]:
        command = launch.hook_command("gemini")
        hook = {"type": "command", "name": "transit", "command": command, "timeout": _HOOK_MILLISECONDS}
        return [
            self.server(launch, {"TRANSIT_TMUX_WAKE": "true"}),
            *(self.hooks(event, hook) for event in _EVENTS),
            OwnFile(self.home() / "policies/transit.toml", _policy()),
            skill_file(self.home()),
        ]

    def problems(self) -> Iterable[Problem]:
        yield from super().problems()
        no_hooks = "Transit's hooks are off, so Gemini CLI gets no mail as a turn ends, and no address outside tmux."
        if self.setting("hooksConfig.enabled") is False:
            yield self.problem(no_hooks, "hooksConfig.enabled")
        if self.lists_transit("hooksConfig.disabled"):
            yield Problem(no_hooks, "Run `/hooks enable transit` in Gemini CLI.")


def _policy() -> str:
    """Approves tool by tool, since `trust` on the server would also cover those that need approval."""
    # The lowest priority lets any rule of the user's win, and plan mode keeps its own rules.
    allow = {"decision": "allow", "priority": 0, "modes": ["default", "autoEdit", "yolo"]}
    tools = [tool.name for tool in TOOLS.values() if not tool.needs_approval]
    rules = [
        {"mcpName": "transit", "toolName": tools} | allow,
        {"toolName": "activate_skill", "argsPattern": '"name":"transit"'} | allow,
    ]
    return tomlkit.dumps({"rule": rules})
