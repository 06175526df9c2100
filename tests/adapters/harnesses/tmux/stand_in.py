"""A stand-in for a harness in a terminal, which shows captured screens of Kimi Code.

Usage: stand_in.py FOLDER COMMAND...
It shows the screen that FOLDER/state names, and takes that of FOLDER/after_paste at a paste. It logs its input in
FOLDER/keys, and each prompt that is submitted in FOLDER/submitted. FOLDER/socket hands it the input, the output and
the descriptor 3 of the command, which it runs as its child.
"""

import json
import os
import select
import socket
import sys
import tty
from pathlib import Path

folder = Path(sys.argv[1])
screens = json.loads(Path(__file__).resolve().with_name("screens.json").read_text())


def start_child():
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(folder / "socket"))
        _, given, _, _ = socket.recv_fds(connection, 16, 3)
        connection.send(str(os.getpid()).encode())
    moves = [(os.POSIX_SPAWN_DUP2, source, target) for source, target in zip(given, (0, 1, 3), strict=True)]
    os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ, file_actions=moves)
    for descriptor in given:
        os.close(descriptor)


def draw(state, draft):
    screen = screens[f"kimi {state}"]
    rows, cursor_row = list(screen["rows"]), screen["cursor_row"]
    if draft and state != "dialog":
        rows[cursor_row] = f" │ > {draft} │"
    os.write(1, ("\x1b[?2004h\x1b[H\x1b[2J" + "\r\n".join(rows) + f"\x1b[{cursor_row + 1};6H").encode())


def log(name, text):
    with (folder / name).open("a", newline="") as file:
        file.write(text)


start_child()
tty.setraw(0)
draft, drawn = "", None
while True:
    if drawn != (now := (str((folder / "state").readlink()), draft)):
        draw(*(drawn := now))
    if not select.select([0], [], [], 0.05)[0]:
        continue
    if not (keys := os.read(0, 4096).decode()):
        break
    log("keys", keys)
    if "\x1b[200~" in keys and (folder / "after_paste").is_symlink():
        (folder / "after_paste").replace(folder / "state")
    for key in keys.replace("\x1b[200~", "").replace("\x1b[201~", ""):
        if key == "\r":
            log("submitted", f"{draft}\n")
        draft = "" if key in "\r\x15" else draft + key
