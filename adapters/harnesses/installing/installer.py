"""What a harness tells `transit install`, `uninstall` and `doctor`: where it lives, and what must be there."""

import os
import shlex
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mesh.client.folder import DataFolder, data_folder
from mesh.client.skill import skill_text
from mesh.protocol.adapters.harnesses import HarnessSpec
from mesh.protocol.errors import TransitError


@dataclass(frozen=True)
class OwnFile:
    """A file that is Transit's from top to bottom, such as a plugin."""

    path: Path
    text: str


@dataclass(frozen=True)
class Value:
    """A value under `keys` in one of the user's files: TOML by its suffix, or else JSON, comments allowed."""

    path: Path
    keys: tuple[str, ...]
    value: Any
    is_shared: bool = False  # It is one of the harness's general settings, and not an entry of Transit's own.


@dataclass(frozen=True)
class Item:
    """One item of the list under `keys` in such a file. The user's other items stay."""

    path: Path
    keys: tuple[str, ...]
    value: Any


Part = OwnFile | Value | Item


class Problem(NamedTuple):
    """Something that `transit doctor` reports, in two sentences."""

    what: str
    fix: str
    is_warning: bool = False  # The user may want it so.


@dataclass(frozen=True)
class Launch:
    """How to start this Transit from a harness, whatever its PATH, its Python variables and its working folder."""

    program: str  # the `transit` script
    folder: DataFolder

    @classmethod
    def current(cls) -> "Launch":
        return cls(str(_transit_script()), data_folder())

    @property
    def environment(self) -> dict[str, str]:
        return {"TRANSIT_DATA_DIR": str(self.folder.root)}

    def command(self, *arguments: str) -> list[str]:
        """To be run with `environment`. With -E, Python ignores PYTHONPATH, PYTHONHOME and their like.

        -I would also hide a Transit that was installed with `pip install --user`.
        """
        return [_interpreter(), "-E", "-P", self.program, *arguments]

    def shell_command(self, *arguments: str) -> str:
        """A line for `sh` that sets the environment itself. It may follow `exec`."""
        variables = [f"{name}={value}" for name, value in self.environment.items()]
        return shlex.join(["/usr/bin/env", *variables, *self.command(*arguments)])

    def hook_command(self, harness: str) -> str:
        """A line for `sh` that never fails: whatever goes wrong in Transit, the user's prompt goes ahead."""
        return self.shell_command("adapter", "hook", "--harness", harness) + " || true"


def _interpreter() -> str:
    """Gives the same path whether this runs as `python` or as `python3`, so that no install looks stale for that."""
    plain = Path(sys.executable).with_name("python")
    return str(plain) if plain.exists() and plain.samefile(sys.executable) else sys.executable


def _transit_script() -> Path:
    for script in (Path(sys.executable).with_name("transit"), Path(sys.argv[0]), Path(shutil.which("transit") or "")):
        # A version manager's shim has the same name, but is nothing that Python can run.
        if script.name == "transit" and script.is_file() and b"transit_site" in script.read_bytes():
            return script.absolute()
    raise TransitError("not_set_up", "The `transit` program is not installed; run `pip install .` in its checkout.")


class Installer(ABC):
    """Declares what Transit adds to one harness. `installation` writes that, removes it and notices stale parts."""

    def __init__(self, spec: HarnessSpec, is_named: bool = False) -> None:
        self.spec = spec
        self.is_named = is_named  # The user asked for this harness, and it was not just found.

    @abstractmethod
    def home(self) -> Path:
        """The harness's own configuration folder, which need not exist yet."""

    @abstractmethod
    def parts(self, launch: Launch) -> Sequence[Part]:
        """All that a working installation consists of. It reads what it must, and writes nothing."""

    def is_present(self) -> bool:
        return any(map(shutil.which, self.spec.programs)) or self.home().is_dir()

    def side_effects(self) -> Iterable[str]:
        """What installing now would change beyond Transit's own entries, in the words that the user is then told."""
        return ()

    def problems(self) -> Iterable[Problem]:
        """What keeps an installed adapter from working, other than a missing or stale part."""
        return ()


def skill_file(folder: Path) -> OwnFile:
    return OwnFile(folder / "skills/transit/SKILL.md", skill_text())


def folder_from(variable: str, default: str) -> Path:
    """The folder that an environment variable names, such as `folder_from("CODEX_HOME", "~/.codex")`."""
    return Path(os.environ.get(variable, "").strip() or default).expanduser().absolute()
