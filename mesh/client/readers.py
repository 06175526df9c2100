"""Asks the system about whoever reads a pipe or a local socket."""

import fcntl
import os
import select
import stat
import struct
import termios


def has_read_all(descriptor: int) -> bool:
    """Says whether the reader has taken all that was written. Where the system cannot tell, it is taken to have."""
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISFIFO(mode):
        return not _count(descriptor, termios.FIONREAD)
    if stat.S_ISSOCK(mode):
        # A socket that is closed with bytes unread drops them, and leaves an error at this end.
        return not _count(descriptor, termios.TIOCOUTQ) and not _events(descriptor) & select.POLLERR
    return True


def has_hung_up(descriptor: int) -> bool:
    """Says whether a socket's peer has closed it, and not only stopped sending."""
    return bool(_events(descriptor) & select.POLLHUP)


def wait_until_reader_has_gone(descriptor: int) -> bool:
    """For a file it waits for ever. It gives False at once where the system cannot tell."""
    watched = select.poll()
    watched.register(descriptor, select.POLLHUP)
    return any(events & (select.POLLHUP | select.POLLERR) for _, events in watched.poll())


def has_input(descriptor: int) -> bool:
    return bool(_count(descriptor, termios.FIONREAD))


def _count(descriptor: int, request: int) -> int:
    try:
        return struct.unpack("i", fcntl.ioctl(descriptor, request, bytes(4)))[0]
    except OSError:
        return 0


def _events(descriptor: int) -> int:
    watched = select.poll()
    watched.register(descriptor, select.POLLIN)
    return sum(events for _, events in watched.poll(0))
