"""Makes psutil on Linux answer as its source says that it does on macOS.

`environment.py` has every process of a test run load this file, so it imports nothing heavy until psutil is imported.
"""

import importlib.machinery
import os
import sys
import time

_LOADED_AT = time.monotonic()


def boot_time():
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def substitute(psutil, booted_at, replace=setattr):
    """All processes of a run need the same `booted_at`. `replace` may be pytest's `monkeypatch.setattr`."""
    from pathlib import Path

    system = psutil._pslinux.Process
    status, create_time, cmdline, environ = system.status, system.create_time, system.cmdline, system.environ

    def macos_status(process):
        """The kernel calls a process running even while all its threads sleep."""
        found = status(process)
        return found if found in (psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED) else psutil.STATUS_RUNNING

    def macos_create_time(process, monotonic=False):
        """The kernel's figure is by the clock. psutil adds the clock's corrections, which here never cease."""
        started = booted_at + create_time(process, monotonic=True)
        return started if monotonic else started + 1 + (time.monotonic() - _LOADED_AT)

    def macos_name(process):
        """It is that of the executable's file, whatever link or script started it and whatever title it has set."""
        return Path(process.exe()).name[:16]

    def macos_cmdline(process):
        if process.pid == 1 or process.uids().real != os.getuid():
            raise SystemError("<built-in function proc_cmdline> returned a result with an exception set")
        return cmdline(process)

    def macos_environ(process):
        """A title is padded with zero bytes, which psutil takes for the end of the variables."""
        words = macos_cmdline(process)
        return {} if words[-1:] == [""] else environ(process)

    replace(psutil, "LINUX", False)
    replace(psutil, "MACOS", True)
    replace(psutil, "OSX", True)
    for answer in (macos_status, macos_create_time, macos_name, macos_cmdline, macos_environ):
        replace(system, answer.__name__.removeprefix("macos_"), answer)


class _Finder:
    def __init__(self, booted_at):
        self._booted_at = booted_at

    def find_spec(self, name, path, target=None):
        if name != "psutil":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_substitute(module):
            load(module)
            substitute(module, self._booted_at)

        spec.loader.exec_module = load_and_substitute
        return spec


def substitute_once_imported(booted_at):
    sys.meta_path.insert(0, _Finder(booted_at))
