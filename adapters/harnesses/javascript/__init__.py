"""The client code that the JavaScript plugins share, and how a plugin is laid out in a harness's folder."""

import json
from pathlib import Path
from typing import Any

from adapters.harnesses.installing.installer import Launch, OwnFile
from mesh import __version__
from mesh.protocol.tools import TOOLS

_SHARED = Path(__file__).parent


def plugin_files(source: str, target: Path, launch: Launch, manifest: dict[str, Any], **settings: Any) -> list[OwnFile]:
    """Lays out a harness's scripts beside the shared ones as in the source tree, below `settings.js`."""
    scripts = [script for folder in (_SHARED, _SHARED.with_name(source)) for script in sorted(folder.glob("*.js"))]
    settings = {
        "folder": str(launch.folder.root),
        "command": launch.command("mcp"),
        "needsApproval": [tool.name for tool in TOOLS.values() if tool.needs_approval],
        **settings,
    }
    manifest = {"name": "transit", "version": __version__, "private": True, "type": "module", **manifest}
    return [
        *(OwnFile(target / script.parent.name / script.name, script.read_text("utf-8")) for script in scripts),
        OwnFile(target / "settings.js", f"export default {json.dumps(settings, indent=2)};\n"),
        OwnFile(target / "package.json", json.dumps(manifest, indent=2) + "\n"),
    ]
