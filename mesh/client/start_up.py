"""Making start-up quick, and the same however the process was started."""

import contextlib
import gc
import io
import os
import sys
from collections.abc import Iterator


def steady_streams() -> None:
    """A stream that was closed leads nowhere, a file or pipe gets UTF-8, and a terminal what it can show."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # in this order, each gets its usual descriptor
            nowhere = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(nowhere, True)
            setattr(sys, name, os.fdopen(nowhere, mode))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """What imports make lives for good. Walking it would take an eighth of their time, and slow every collection."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
