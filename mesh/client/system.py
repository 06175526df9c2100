"""All that differs between Linux and macOS. Every command loads this, so psutil is imported only where it is used."""

import contextlib
import errno
import fcntl
import os
import socket
import struct
import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

IS_MACOS = sys.platform == "darwin"

# These are from macOS's <sys/un.h>, and Python has no names for them.
_SOL_LOCAL = 0
_LOCAL_PEERCRED = 1
_LOCAL_PEERPID = 2


def flush_to_disk(descriptor: int) -> None:
    """Makes a file survive a power cut. On macOS, `fsync` leaves it in the drive's own cache."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with contextlib.suppress(OSError):  # Some file systems, such as a network's, can do no more than `fsync`.
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)


def peer_credentials(connection: socket.socket) -> tuple[int, int]:
    """Gives the pid and user id of the process at the other end, as the kernel knows them."""
    if IS_MACOS:
        _, uid = struct.unpack_from("II", connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, 76))
        return connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID), uid
    pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, uid


def start_stamp(process: "psutil.Process") -> float:
    """Gives the process's start time in a form that stays the same when the clock is set, as psutil's does not."""
    import psutil

    if psutil.LINUX:
        return round(process.create_time() - psutil.boot_time(), 2)
    # macOS notes the time once, as the process starts. psutil adds every later correction of the clock to that, and
    # keeps the kernel's own figure only in this private pair, by which it tells processes apart.
    _, started = process._ident  # type: ignore[attr-defined]
    return round(started, 2)


def started_at(process: "psutil.Process") -> float:
    """Gives the process's start time by the clock. On Linux, psutil's own is up to a second too early."""
    import psutil

    if psutil.LINUX:
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + start_stamp(process)
    return start_stamp(process)


def foreground_group(pid: int) -> int | None:
    """Gives the process group that gets what is typed at this process's terminal, or None if that cannot be told."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        if not IS_MACOS:
            with open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
                return int(stat.read().rpartition(b")")[2].split()[5])
        import subprocess

        return int(subprocess.run(["/bin/ps", "-o", "tpgid=", "-p", str(pid)], capture_output=True, check=False).stdout)
    return None


def advice_on_connecting(problem: str) -> str:
    """Gives what this system adds to the usual advice, for a text that holds its reason for a failed connection."""
    if IS_MACOS and os.strerror(errno.EHOSTUNREACH) in problem:
        return (
            "macOS also says this when it keeps a program from the local network: allow Python under System Settings > "
            "Privacy & Security > Local Network, or run `transit daemon` in Terminal instead of as a service."
        )
    return ""
