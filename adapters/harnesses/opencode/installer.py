"""Installs the plugin and the skill in OpenCode or Kilo. The plugin adds the MCP server and its permissions itself."""

from collections.abc import Sequence
from pathlib import Path

from adapters.harnesses.installing.installer import Installer, Item, Launch, OwnFile, Part, folder_from, skill_file
from adapters.harnesses.javascript import plugin_files

_ENTRY = """\
import { server } from "../transit/opencode/server.js";
import settings from "../transit/settings.js";

export const Transit = (input) => server(input, settings);
"""


class OpenCodeInstaller(Installer):
    def home(self) -> Path:
        return folder_from("XDG_CONFIG_HOME", "~/.config") / self.spec.name

    def parts(self, launch: Launch) -> Sequence[Part]:
        home = self.home()
        tui_settings = home / "tui.jsonc" if (home / "tui.jsonc").exists() else home / "tui.json"
        return [
            # The plugin is told which harness it is in, since Kilo sets OpenCode's variables too.
            *plugin_files("opencode", home / "transit", launch, {}, harness=self.spec.name),
            OwnFile(home / "plugins/transit.js", _ENTRY),
            Item(tui_settings, ("plugin",), "./transit/opencode/tui.js"),
            skill_file(home),
        ]
