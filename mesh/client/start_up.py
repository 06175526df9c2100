"""Making start-up quick."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """What imports make lives for good. Walking it would take an eighth of their time, and slow every collection."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
