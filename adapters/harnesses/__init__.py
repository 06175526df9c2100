"""The harnesses that Transit can join. No Django, and nothing is loaded until it is asked for."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adapters.harnesses.installing.installer import Installer
    from mesh.protocol.fallback import Fallback

# name: its class in adapters/harnesses/FOLDER/installer.py
INSTALLERS = {
    "claude": "claude:ClaudeInstaller",
    "pi": "pi:PiInstaller",
    "omp": "pi:OmpInstaller",
    "opencode": "opencode:OpenCodeInstaller",
    "codex": "codex:CodexInstaller",
}


def installer_for(name: str) -> "Installer":
    folder, _, installer = INSTALLERS[name].partition(":")
    return getattr(importlib.import_module(f"{__name__}.{folder}.installer"), installer)()


def fallback_for(config: dict[str, Any]) -> "Fallback":
    """What reaches the agents that have no adapter of their own."""
    from adapters.harnesses.herdr.api import socket_path
    from adapters.harnesses.herdr.fallback import Herdr

    return Herdr(socket_path(config["herdr_socket"]))
