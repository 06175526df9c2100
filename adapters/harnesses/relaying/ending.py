"""A harness ends its adapter with SIGTERM, often before the adapter has seen the last message arrive."""

import signal
import threading


def catch_termination() -> threading.Event:
    """Gives an event that SIGTERM sets from now on, instead of ending the process."""
    ended = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ended.set())
    return ended
