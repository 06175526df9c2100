"""What Transit knows about a harness. The specs themselves are in `adapters.harnesses`, and the site hands them in."""

import importlib
from collections.abc import Mapping
from typing import Any, NamedTuple


class PromptShape(NamedTuple):
    """How a harness's prompt differs from the usual one, which has a mark such as `>` or is the lowest frame."""

    more_marks: str = ""  # These characters also start the prompt.
    opening: str = ""  # The prompt's line starts with this, and has no mark.
    wraps_unframed: bool = False  # Further lines are indented below the mark, with no edge under them.
    is_any_frame: bool = False  # A frame is the prompt even with no mark in it, and with many lines below it.
    # A pattern for a line of the screen that shows a running turn. Without it, nothing is typed in tmux.
    working: str = ""


class StartShape(NamedTuple):
    """How a harness is started in a window. Its program is the first of the spec's `programs`."""

    resume: str  # This word comes before the id of a session that is to be continued.
    model: str = "--model"
    session_pattern: str = r"\w[\w.:-]*"  # Only such a session can be continued. None may pass for a flag.
    # An entry point for a harness whose turn outlives its window. It gets a session's id and its environment.
    interrupt: str = ""


class HarnessSpec(NamedTuple):
    """Describes one harness. Outside that harness's own folder, no code tells harnesses apart by name.

    Every command that concerns harnesses loads all specs, so a spec holds only data. It names code by entry points,
    written as "module:name", which `load_entry_point` imports when they are needed.
    """

    name: str  # As typed after `transit install`, and as its sessions register.
    title: str

    # How its processes are recognised.
    programs: tuple[str, ...]  # The names of its executables.
    packages: tuple[str, ...] = ()  # Parts of its script's path, for when node or bun runs it.
    versions_folder: str = ""  # The end of the folder in which its executables are named after their versions.
    relaunches: bool = False  # It starts itself again as its own child, and all those processes are one harness.
    shared_server_argument: str = ""  # A process with this argument runs the sessions of many windows.

    # Entry points. A harness without an installer has no adapter, and is reached by typing into its pane.
    installer: str = ""  # A subclass of `Installer`.
    listen: str = ""  # What `transit adapter listen` calls with the data folder.
    roles: Mapping[str, str] = {}  # What it calls instead for each `--role`.
    hook: str = ""  # What `transit adapter hook` calls with the data folder.

    session_meta_field: str = ""  # The field of a tool call's `_meta` in which it names the calling session.
    prompt: PromptShape = PromptShape()
    acts_on_typed_text: bool = False  # It reads or attaches an `@file` in what is pasted.
    pulls: bool = False  # Its installer sets up nothing that takes deliveries.
    start: StartShape | None = None  # Without it, `spawn_agent` does not start the harness.

    @property
    def has_adapter(self) -> bool:
        return bool(self.installer)

    def is_a_version(self, executable: str) -> bool:
        """Tells whether this path is one of its executables, though the file's name does not say so."""
        return bool(self.versions_folder) and executable.rpartition("/")[0].endswith(self.versions_folder)


def load_entry_point(entry_point: str) -> Any:
    module, _, name = entry_point.partition(":")
    return getattr(importlib.import_module(module), name)
