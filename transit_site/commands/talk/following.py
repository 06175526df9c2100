"""What the commands share that go on until they are stopped."""

import contextlib
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from mesh.client.readers import wait_until_reader_has_gone
from mesh.protocol.errors import TransitError
from transit_site.commands.output import warn

R = TypeVar("R")

_RETRY_SECONDS = 2


@contextlib.contextmanager
def until_reader_goes(status: int = 0) -> Iterator[threading.Lock]:
    """Ends the process once nobody reads its output, as after `| head`, even if it has nothing to write.

    It gives a lock to hold during work that should not be cut short.
    """
    working = threading.Lock()

    def watch() -> None:
        if wait_until_reader_has_gone(sys.stdout.fileno()):
            working.acquire()
            os._exit(status)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield working
    except BrokenPipeError:
        raise SystemExit(status) from None


def outlasting_outages(work: Callable[[], R], deadline: float = math.inf) -> R:
    """Tries until the hub or the daemon is back, and says once that it waits."""
    has_told = False
    while True:
        try:
            return work()
        except TransitError as error:
            if not error.retryable or time.monotonic() > deadline:
                raise
            if not has_told:
                warn(f"{error.message} This goes on by itself once that is over.")
            has_told = True
            time.sleep(_RETRY_SECONDS)
