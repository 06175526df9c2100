"""One owner for a data folder, and children that never outlive their parent."""

import fcntl
import logging
import os
import resource
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from mesh.runtime.tasks import vital

logger = logging.getLogger(__name__)

SUPERVISED = "TRANSIT_SUPERVISED"
_USER_UMASK = "TRANSIT_USER_UMASK"  # It is a variable so that the hub's daemon inherits it.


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
        with vital("watch on the supervisor"):
            while os.read(pipe, 1):
                pass
            action()

    def start_watching() -> None:
        threading.Thread(target=watch, name="supervisor", daemon=True).start()

    start_watching()
    if in_forks_too:
        os.register_at_fork(after_in_child=start_watching)


def end_within(seconds: float, is_tidy: bool = False) -> None:
    """Ends this process if it is still there by then, whatever its threads wait for. It may have tidied up already."""

    def end() -> None:
        if not is_tidy:
            logger.error("This process has not stopped in %g s, so it ends now", seconds)
        os._exit(0 if is_tidy else 1)

    timer = threading.Timer(seconds, end)
    timer.daemon = True
    timer.start()


def user_umask() -> int:
    """Gives the umask from before `prepare_to_serve`, for the files that are the user's and not Transit's."""
    return int(os.environ.get(_USER_UMASK, "22"), 8)


def prepare_to_serve() -> None:
    """Keeps new files private, and allows more connections than the usual 256 or 1,024."""
    os.environ.setdefault(_USER_UMASK, f"{os.umask(0o077):o}")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
