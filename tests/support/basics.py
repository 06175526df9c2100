"""What every test with real processes needs: the programs, unique names and waiting."""

import contextlib
import itertools
import os
import signal
import sys
import time
import uuid
from pathlib import Path

TRANSIT = str(Path(sys.executable).with_name("transit"))
PROJECT = Path(__file__).parents[2]
MANAGE = [sys.executable, PROJECT / "manage.py"]
TIMEOUT = 30
_numbers = itertools.count(1)


def unique(prefix):
    return f"{prefix}-{next(_numbers)}"


def uuid7():
    bits = time.time_ns() // 10**6 << 80 | 7 << 76 | 2 << 62
    return str(uuid.UUID(int=bits | int.from_bytes(os.urandom(7), "big")))


def until(condition, what, timeout=TIMEOUT):
    """The longer it has waited the less often it asks, since asking takes the CPU from what it waits for."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"not within {timeout} s: {what}"
        time.sleep(min(0.03 + waited / 8, 0.5))
    return value


def has(value, fields):
    """Whether `value` holds these fields; the contract lets more be added."""
    return fields.items() <= value.items()


def end(process, how=signal.SIGKILL):
    """Ends a process that `Node.spawn` started, with its process group."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, how)
        process.wait(TIMEOUT)
