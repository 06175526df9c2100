"""One owner for a data folder, and children that never outlive their parent."""

import fcntl
import os
import resource
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

SUPERVISED = "TRANSIT_SUPERVISED"


def take_lock(path: Path, timeout_seconds: float) -> bool:
    """Holds the lock until this process ends. After a `kill -9`, the last owner may need a moment to let go."""
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                os.close(descriptor)
                return False
            time.sleep(0.05)
        else:
            return True


def is_supervised() -> bool:
    return bool(os.environ.get(SUPERVISED))


def when_supervisor_ends(action: Callable[[], object], in_forks_too: bool = False) -> None:
    """The supervisor holds the other end of standard input, which closes however the supervisor ends."""
    pipe = os.dup(sys.stdin.fileno())

    def watch() -> None:
        while os.read(pipe, 1):
            pass
        action()

    def start_watching() -> None:
        threading.Thread(target=watch, name="supervisor", daemon=True).start()

    start_watching()
    if in_forks_too:
        os.register_at_fork(after_in_child=start_watching)


def prepare_to_serve() -> None:
    """Keeps new files private, and allows more connections than the usual 256 or 1,024."""
    os.umask(0o077)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
