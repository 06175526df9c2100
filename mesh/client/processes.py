"""Questions about a process, which the daemon and the adapters both ask."""

import contextlib
import sys
import time

import psutil


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def start_stamp(process: psutil.Process) -> float:
    """Gives the process's start time in a form that stays the same when the clock is set.

    On Linux that is the time since boot, because psutil adds a boot time that moves with the clock.
    """
    return round(process.create_time() - (psutil.boot_time() if psutil.LINUX else 0), 2)


def started_at(process: psutil.Process) -> float:
    """Gives the process's start time by the clock. On Linux, psutil's own is up to a second too early."""
    if sys.platform == "linux":
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + start_stamp(process)
    return start_stamp(process)


def command_words(process: psutil.Process) -> list[str]:
    """Gives the process's command line, with `--option=value` as two words."""
    return [part for word in process.cmdline() for part in word.split("=", 1)]
