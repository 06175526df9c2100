"""What Gemini CLI and its fork Qwen Code share: one `settings.json`, with the MCP servers and the hooks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from adapters.harnesses.installing.installer import Installer, Item, Launch, Problem, Value
from adapters.harnesses.installing.user_files import read_settings
from mesh.protocol import limits


class SettingsInstaller(Installer):
    @property
    def settings_file(self) -> Path:
        return self.home() / "settings.json"

    def server(self, launch: Launch, variables: dict[str, str], **more: object) -> Value:
        command, *arguments = launch.command("mcp")
        entry = {"command": command, "args": arguments, "env": launch.environment | variables}
        timeout = {"timeout": 1000 * limits.FILE_CALL_SECONDS}
        return Value(self.settings_file, ("mcpServers", "transit"), entry | timeout | more)

    def hooks(self, event: str, *hooks: dict[str, object], matcher: str = "") -> Item:
        group: dict[str, object] = {"matcher": matcher} if matcher else {}
        return Item(self.settings_file, ("hooks", event), group | {"hooks": hooks})

    def setting(self, name: str) -> Any:
        """Gives the user's setting with this dotted name, or None."""
        value: Any = read_settings(self.settings_file)
        for key in name.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def lists_transit(self, name: str) -> bool:
        return isinstance(names := self.setting(name), list) and "transit" in names

    def problem(self, what: str, setting: str) -> Problem:
        return Problem(what, f"Remove {setting} from {self.settings_file}.")

    def problems(self) -> Iterable[Problem]:
        no_tools = f"{self.spec.title} is set not to start Transit's tools."
        if self.lists_transit("mcp.excluded"):
            yield Problem(no_tools, f"Take transit out of mcp.excluded in {self.settings_file}.")
        if self.setting("mcp.allowed") and not self.lists_transit("mcp.allowed"):
            yield Problem(no_tools, f"Add transit to mcp.allowed in {self.settings_file}.")
        if self.setting("tools.sandbox") in (True, "docker", "podman"):
            yield self.problem(f"{self.spec.title} runs in a sandbox, which may not reach Transit.", "tools.sandbox")
