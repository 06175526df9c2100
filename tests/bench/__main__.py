"""`make bench`: measures every part, or those named, and writes a table and a plot to .cache/bench."""

import asyncio
import contextlib
import fcntl
import importlib
import inspect
import io
import json
import os
import socket
import struct
import sys
from pathlib import Path

from tests.bench import report
from tests.postgres.programs import PACKAGES, program

PARTS = {
    "latency": "messages.latency",
    "rate": "messages.throughput",
    "ledger": "scale.large_ledger",
    "hosts": "scale.many_hosts",
    "requests": "scale.open_requests",
    "backlog": "scale.backlog",
    "start": "footprint.start_up",
    "sessions": "footprint.sessions",
    "idle": "footprint.idle",
    "overload": "overload.measure",
    "postgres": "postgres.measure",
    "attachments": "attachments.measure",
    "console": "console.measure",
}
OUTPUT = Path(".cache/bench")
_SIOCSIFFLAGS, _UP = 0x8914, 1


def main(names):
    if unknown := [name for name in names if name not in PARTS]:
        sys.exit(f"There is no part {unknown[0]}; choose from {', '.join(PARTS)}.")
    _leave_the_network(names)
    rows = []
    for name in names or PARTS:
        measured = _measure(PARTS[name])
        print(f"{name}\n\n{report.table(measured)}", flush=True)
        rows += measured
    OUTPUT.mkdir(parents=True, exist_ok=True)
    (OUTPUT / "figures.json").write_text(json.dumps(rows, indent=1))
    (OUTPUT / "figures.md").write_text(report.table(rows))
    report.plot(rows, OUTPUT / "figures.png")
    print(f"The table and the plot are in {OUTPUT}.")


def _leave_the_network(names):
    """The peers are other people's programs, so everything runs where there is only loopback."""
    if not os.environ.get("BENCH_ISOLATED"):
        user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
        for name in PACKAGES if "postgres" in (names or PARTS) else ():
            program(name)  # unpacked while there is still a network
        command = ["unshare", "--net", *user, sys.executable, "-m", "tests.bench", *names]
        os.execvpe(command[0], command, os.environ | {"BENCH_ISOLATED": "1"})
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _UP))


def _measure(path):
    module, name = path.split(".")
    part = getattr(importlib.import_module(f"tests.bench.{module}"), name)
    with contextlib.redirect_stdout(logs := io.StringIO()):
        try:
            return asyncio.run(part()) if inspect.iscoroutinefunction(part) else part()
        except BaseException:
            print(logs.getvalue(), file=sys.stderr)
            raise


main(sys.argv[1:])
