"""Stands in for a harness. It notes how it was started and what it is sent, and its model says how it behaves."""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

NAME = os.environ["TRANSIT_AGENT_NAME"]


def note(**fields):
    with Path(os.environ["HOME"], f"{NAME}.notes").open("a") as notes:
        print(json.dumps(fields), file=notes)


def serve():
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(os.path.realpath(f"{os.environ['TRANSIT_DATA_DIR']}/agent.sock"))
        session = {"harness": "pi", "session_id": f"s{os.getpid()}", "pid": os.getpid(), "cwd": str(Path.cwd())}
        link.sendall(json.dumps({"t": "register", "proto": 1, "name": NAME} | session).encode() + b"\n")
        capability = ""
        for frame in map(json.loads, link.makefile()):
            capability = frame.get("capability", capability)
            if frame["t"] == "deliver":
                note(envelope=frame["envelope"])
                ack = {"t": "deliver_ack", "id": frame["id"], "persisted": True, "capability": capability}
                link.sendall(json.dumps(ack).encode() + b"\n")


def main():
    if "stubborn" in sys.argv:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: note(signal="TERM"))
    print("The window of", NAME, flush=True)
    note(arguments=sys.argv[1:], pid=os.getpid(), cwd=str(Path.cwd()), umask=os.umask(0), environment=dict(os.environ))
    if "broken" in sys.argv:
        Path("litter").touch()
        sys.exit("No key is set.")
    if "asking" in sys.argv:
        note(typed=input("Trust this folder? "))
    while Path(os.environ["HOME"]).exists():
        try:
            serve()
        except OSError:
            time.sleep(0.1)


if __name__ == "__main__":
    main()
