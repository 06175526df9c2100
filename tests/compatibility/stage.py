"""A mesh of today's code, on a release's stored state and with its clock set back to when that was stored."""

import json
import shlex
import shutil
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

from tests.support.basics import until
from tests.support.http import Endpoint
from tests.support.mesh import Mesh, Node

_SHIFTED_CLOCK = Path(__file__).parents[1] / "faults" / "shifted_clock"
_SHELL = Path(__file__).with_name("shell.py")


class Stage(Mesh):
    """The hub is `alpha`, the host `beta`, and `site` takes the replies of an integration."""

    ready_ledger = None

    def __init__(self, moment):
        super().__init__()
        self.clock_shift = datetime.fromisoformat(moment).timestamp() - time.time()
        (shift := self.root / "clock-shift").write_text(str(self.clock_shift))
        self.settings = {
            "PYTHONPATH": str(_SHIFTED_CLOCK),
            "CLOCK_SHIFT": str(shift),
            "LOGNAME": "operator",
        }
        self.beta, self.site, self._shell = Node(self, "beta"), Endpoint(), None
        # Fixtures name no port or folder of the machine that recorded them.
        self._neutral = {self.url: "http://hub.invalid", self.site.url: "http://site.invalid", str(self.root): "/mesh"}

    @classmethod
    def on_folders(cls, release):
        stage = cls._with_host(release)
        shutil.unpack_archive(release.hub, stage.hub.data)
        return stage

    @classmethod
    def on_backup(cls, release):
        stage = cls._with_host(release)
        assert stage.hub.cli("restore", release.backup).keys() >= {"folder", "attachments", "ts"}
        return stage

    @classmethod
    def _with_host(cls, release):
        stage = cls(release.read(release.manifest)["stored_at"])
        shutil.unpack_archive(release.host, stage.beta.data)
        stage.send_beta_to(stage.url)
        return stage

    def __exit__(self, *failure):
        self.site.shutdown()
        super().__exit__(*failure)

    def send_beta_to(self, url):
        record = self.beta.data / "host.json"
        record.write_text(json.dumps(json.loads(record.read_text()) | {"url": url}))

    def start_beta(self):
        def caught_up():
            status = self.command("status", env={"TRANSIT_DATA_DIR": str(self.beta.data)})["json"]
            return status.get("connected") and not status["spool"]

        self.beta.start()
        until(caught_up, "the spool to reach the hub")

    def command(self, line, env=None):
        """Runs `transit LINE --json` on the hub's machine."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._shell = self._shell or self.hub.spawn([sys.executable, "-P", _SHELL], **pipes)
        request = {"arguments": [*shlex.split(line), "--json"], "env": env or {}}
        print(json.dumps(request), file=self._shell.stdin, flush=True)
        answer = json.loads(self._shell.stdout.readline())
        return {"exit": answer["exit"], "json": json.loads(answer["output"])}

    def do(self, line):
        answer = self.command(line)
        assert answer["exit"] == 0, (line, answer)
        return answer["json"]

    def end_shell(self):
        self._shell.stdin.close()
        self._shell.wait()

    def neutral(self, value):
        return _replaced(value, self._neutral.items())

    def local(self, value):
        return _replaced(value, map(reversed, self._neutral.items()))


def _replaced(value, pairs):
    text = json.dumps(value)
    for old, new in pairs:
        text = text.replace(old, new)
    return json.loads(text)
