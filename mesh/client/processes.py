"""Questions about a process, which the daemon and the adapters both ask."""

import contextlib
from pathlib import PurePath

import psutil

# Besides its own errors, psutil lets these two escape on macOS when the kernel withholds a process's arguments.
_UNREADABLE = (psutil.Error, OSError, SystemError)


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def command_line(process: psutil.Process) -> list[str]:
    with contextlib.suppress(*_UNREADABLE):
        return process.cmdline()
    return []


def command_words(process: psutil.Process) -> list[str]:
    """Gives the process's command line, with `--option=value` as two words."""
    return [part for word in command_line(process) for part in word.split("=", 1)]


def environment(process: psutil.Process) -> dict[str, str]:
    """Gives the variables that it started with. On macOS, a process that has set its title seems to have none."""
    with contextlib.suppress(*_UNREADABLE):
        return process.environ()
    return {}


def executable(process: psutil.Process) -> str:
    with contextlib.suppress(*_UNREADABLE):
        return process.exe()
    return ""


def is_transit_mcp(process: psutil.Process) -> bool:
    return " ".join(command_line(process)).endswith("transit mcp")


def program_names(process: psutil.Process) -> set[str]:
    """Gives the name that the kernel has for it, and the one that it was started by.

    macOS names a process after the file that a link leads to, which may be a bare version such as `2.1.358`.
    """
    names = {PurePath(word).name for word in command_line(process)[:1]}
    with contextlib.suppress(*_UNREADABLE):
        names.add(process.name())
    return names
