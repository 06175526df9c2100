"""The registry of harnesses. It imports no Django, and nothing of a harness but its spec."""

from typing import TYPE_CHECKING, Any

from mesh.protocol.adapters.harnesses import HarnessSpec, load_entry_point

if TYPE_CHECKING:
    from adapters.harnesses.installing.installer import Installer
    from mesh.protocol.adapters.fallback import Fallback


def _from_folder(folder: str, name: str = "SPEC") -> HarnessSpec:
    return load_entry_point(f"{__name__}.{folder}:{name}")


_SPECS = (
    _from_folder("claude"),
    _from_folder("pi"),
    _from_folder("pi", "OMP_SPEC"),
    _from_folder("opencode"),
    _from_folder("kilo"),
    _from_folder("codex"),
    _from_folder("copilot"),
    _from_folder("qwen"),
    _from_folder("gemini"),
    # The rest have no adapter. Transit only recognises them: in a pane, and among the processes above a caller.
    _from_folder("kimi"),
    HarnessSpec("aider", "Aider", ("aider",)),
    HarnessSpec("amp", "Amp", ("amp",), ("/@sourcegraph/amp/",)),
    HarnessSpec("cline", "Cline", ("cline",), ("/node_modules/cline/", "/@cline/"), acts_on_typed_text=True),
    HarnessSpec("crush", "Crush", ("crush",)),
    HarnessSpec("cursor", "Cursor", ("cursor-agent",), ("/cursor-agent/",)),
    HarnessSpec("droid", "Droid", ("droid",)),
    HarnessSpec("goose", "Goose", ("goose",)),
    HarnessSpec("kiro", "Kiro CLI", ("kiro-cli",)),
    HarnessSpec("vibe", "Mistral Vibe", ("vibe",)),
)
HARNESSES = {spec.name: spec for spec in _SPECS}


def installable() -> list[str]:
    """Gives the names of the harnesses that `transit install` can connect."""
    return [spec.name for spec in HARNESSES.values() if spec.has_adapter]


def installer_for(name: str) -> "Installer":
    """Gives the installer of a harness that the user has named."""
    spec = HARNESSES[name]
    return load_entry_point(spec.installer)(spec, is_named=True)


def unnamed_installers() -> list["Installer"]:
    """Gives every harness's installer, for a command in which the user has named none."""
    return [load_entry_point(spec.installer)(spec) for spec in HARNESSES.values() if spec.has_adapter]


def fallback_for(config: dict[str, Any]) -> "Fallback":
    """Builds what reaches the agents that have no adapter of their own."""
    from adapters.harnesses.herdr.api import socket_path
    from adapters.harnesses.herdr.fallback import Herdr

    return Herdr(socket_path(config["herdr_socket"]))
