"""A harness ends its adapter with SIGTERM, often before the adapter has seen the last message arrive."""

import signal
import threading


def catch_termination() -> threading.Event:
    """From now on, SIGTERM only sets this event."""
    ended = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ended.set())
    return ended
