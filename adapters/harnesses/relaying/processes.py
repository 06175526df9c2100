"""Questions about a harness's process."""

import contextlib
import sys
import time

import psutil


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def started_at(process: psutil.Process) -> float:
    """On Linux, psutil counts from a boot time in whole seconds, and so gives a moment up to a second too early."""
    moment: float = process.create_time()
    if sys.platform == "linux":
        moment += time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time()
    return moment


def command_words(process: psutil.Process) -> list[str]:
    """Its command line, with `--option=value` as two words."""
    return [part for word in process.cmdline() for part in word.split("=", 1)]
