"""What tmux runs in a new window. It reads an order from a file, and becomes the harness.

So tmux sees none of a caller's words, and the harness has the daemon's environment, and not that of whichever daemon
started the server. It runs as a script, with nothing but the standard library.
"""

import json
import os
import signal
import sys
from pathlib import Path

_FROM_TMUX = ("TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE")


def main(path: Path) -> None:
    order = json.loads(path.read_bytes())
    path.unlink()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the harness would inherit that.
        signal.signal(number, signal.SIG_DFL)
    os.umask(order["umask"])
    os.chdir(order["folder"])
    window = {name: os.environ[name] for name in _FROM_TMUX if name in os.environ}
    os.execve(order["command"][0], order["command"], order["environment"] | window | {"PWD": order["folder"]})


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except OSError as error:
        sys.exit(f"Transit cannot start the harness: {error}")
