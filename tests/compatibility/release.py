"""The fixtures of one release."""

import json
from pathlib import Path

RELEASES = Path(__file__).with_name("releases")


class Release:
    def __init__(self, folder):
        self.folder = folder
        self.interface = folder / "interface.json"  # tools, commands, frames, variables and error codes
        self.manifest = folder / "manifest.json"  # when the rest was stored, and the ids and secrets in it
        self.hub = folder / "hub.zip"  # the hub's data folder
        self.host = folder / "host.zip"  # a host's, whose spool has unsent messages and name changes
        self.backup = folder / "backup.zip"
        self.transcript = folder / "transcript.jsonl"  # what programs said to that mesh, and what it answered

    def __str__(self):
        return self.folder.name

    def read(self, path):
        return json.loads(path.read_text())

    def steps(self):
        return [json.loads(line) for line in self.transcript.read_text().splitlines()]


def releases():
    return [Release(folder) for folder in sorted(RELEASES.iterdir()) if folder.is_dir()]
