"""A hub that serves TLS, and so cannot be asked over plain HTTP whether it is up."""

import shlex
from pathlib import Path

from tests.support.basics import TRANSIT, until
from tests.support.mesh import Mesh, Node


class TlsMesh(Mesh):
    def serve(self, *options):
        self.hub.data.mkdir(exist_ok=True)
        if not (ledger := self.hub.data / "ledger.sqlite3").exists():
            ledger.write_bytes(self.ready_ledger.read_bytes())
        self.hub.log.write_text("")
        self.hub.process = self.hub.spawn([TRANSIT, *self.hub.command, *map(str, options)])
        until(lambda: "Transit is serving" in self.hub.log.read_text(), "the hub", 90)

    def pasted_line(self):
        return shlex.split(self.hub.cli("host", "add", "beta")["command"])[1:]

    def join_and_talk(self, arguments):
        beta = Node(self, "beta")
        assert beta.cli(*arguments)["host"] == "beta"
        (folder := self.root / "project").mkdir(exist_ok=True)
        (folder / "notes.txt").write_text("a file")
        bob = beta.start().bare_agent(cwd=str(folder))
        self.hub.bare_agent(cwd=str(folder)).send_message(to=bob.address, message="over TLS", files=["notes.txt"])
        got = bob.receive()
        saved = bob.save_attachment(attachment_id=got.attrs["attachments"])
        assert (got.body, Path(saved["path"]).read_text()) == ("over TLS", "a file")
        return beta
