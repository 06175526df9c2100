"""Questions about a harness's process."""

import contextlib

import psutil


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def command_words(process: psutil.Process) -> list[str]:
    """Its command line, with `--option=value` as two words."""
    return [part for word in process.cmdline() for part in word.split("=", 1)]
