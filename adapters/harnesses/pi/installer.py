"""Installs the extension and the skill in Pi or OMP."""

import os
from collections.abc import Sequence
from pathlib import Path

from adapters.harnesses.installing.installer import Installer, Launch, OwnFile, Part, folder_from, skill_file
from adapters.harnesses.javascript import plugin_files
from mesh.protocol.tools import IGNORED_ARGUMENTS, INSTRUCTIONS, TOOLS

_ENTRY = """\
import { extension } from "./pi/extension.js";
import settings from "./settings.js";

export default (pi) => extension(pi, settings);
"""


class PiInstaller(Installer):
    def home(self) -> Path:
        return folder_from("PI_CODING_AGENT_DIR", "~/.pi/agent")

    def parts(self, launch: Launch) -> Sequence[Part]:
        target = self.home() / "extensions/transit"
        manifest = {harness: {"extensions": ["./index.js"]} for harness in ("pi", "omp")}
        # With the catalogue at hand, the harness need not wait for `transit mcp` before it starts.
        tools = [
            {"name": tool.name, "title": tool.title, "description": tool.description, "parameters": tool.schema()}
            for tool in TOOLS.values()
        ]
        catalogue = {"tools": tools, "instructions": INSTRUCTIONS, "ignoredArguments": IGNORED_ARGUMENTS}
        return [
            *plugin_files("pi", target, launch, manifest, **catalogue),
            OwnFile(target / "index.js", _ENTRY),
            skill_file(self.home()),
        ]


class OmpInstaller(PiInstaller):
    def home(self) -> Path:
        # OMP also honours PI_CODING_AGENT_DIR. That folder is Pi's to install in, and serves both.
        return Path.home() / (os.environ.get("PI_CONFIG_DIR", "").strip() or ".omp") / "agent"
