"""Installs the extension, the MCP server, the hooks and the skill in Copilot CLI."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from adapters.harnesses.copilot.hooks import SERVER, config_folder
from adapters.harnesses.installing.installer import Installer, Launch, OwnFile, Part, Problem, Value, skill_file
from adapters.harnesses.installing.user_files import read_settings
from adapters.harnesses.javascript import plugin_files
from mesh.protocol.tools import INSTRUCTIONS

_CALL_TIMEOUT_MS = 7 * 24 * 3600 * 1000  # A call that moves files lasts as long as bytes move.
_ENTRY = """\
import { joinSession } from "@github/copilot-sdk/extension";

import { extension } from "./copilot/extension.js";
import settings from "./settings.js";

await extension(await joinSession(), settings);
"""


class CopilotInstaller(Installer):
    def home(self) -> Path:
        return config_folder()

    def parts(self, launch: Launch) -> Sequence[Part]:
        home = self.home()
        target = home / "extensions/transit"
        command, *arguments = launch.command("mcp")
        server = {"command": command, "args": arguments, "env": launch.environment, "timeout": _CALL_TIMEOUT_MS}
        parts: list[Part] = [
            *plugin_files("copilot", target, launch, {}),
            OwnFile(target / "extension.mjs", _ENTRY),
            Value(home / "mcp-config.json", ("mcpServers", SERVER), server),
            OwnFile(home / "hooks/transit.json", json.dumps({"version": 1, "hooks": _hooks(launch)}, indent=2) + "\n"),
            # Copilot does not show the model an MCP server's own instructions.
            OwnFile(home / "instructions/transit.instructions.md", f'---\napplyTo: "**"\n---\n{INSTRUCTIONS}\n'),
            skill_file(home),
        ]
        # The setting turns on more than extensions, so it takes the user's word. A later install keeps it.
        if self._is_experimental() or self.is_named:
            parts.append(Value(self._settings, ("experimental",), True, is_shared=True))
        return parts

    def side_effects(self) -> Iterable[str]:
        if self.is_named and not self._is_experimental():
            yield (
                "Turned on Copilot's `experimental` setting, which extensions need. It turns on its other "
                "experimental features too. `transit uninstall copilot` puts it back."
            )

    def problems(self) -> Iterable[Problem]:
        if not self._is_experimental():
            yield Problem(
                "Copilot's `experimental` setting is off, so it loads no extension, and its sessions get no address.",
                "Run `transit install copilot` to turn it on, and with it Copilot's other experimental features.",
                is_warning=True,
            )
        if read_settings(self._settings).get("disableAllHooks"):
            yield Problem(
                "Hooks are off, so Copilot asks about Transit's tools, and its dialogs do not show as blocked.",
                f"Remove disableAllHooks from {self._settings}.",
            )

    def _is_experimental(self) -> bool:
        return read_settings(self._settings).get("experimental") is True

    @property
    def _settings(self) -> Path:
        return self.home() / "settings.json"


def _hooks(launch: Launch) -> dict[str, object]:
    # Whatever goes wrong in Transit, the user's turn goes ahead.
    command = launch.shell_command("adapter", "hook", "--harness", "copilot") + " || true"
    hook = {"type": "command", "bash": command, "timeoutSec": 30}
    return {
        "permissionRequest": [hook | {"matcher": f"{SERVER}/.*"}],
        "userPromptTransformed": [hook],
        # Copilot announces its dialogs only where there is such a hook. The extension hears it being run.
        "notification": [{"type": "command", "bash": "cat > /dev/null"}],
    }
