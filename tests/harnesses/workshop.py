"""A host whose daemon starts the real programs."""

import contextlib
import subprocess

import psutil

from tests.harnesses.desk import Desk
from tests.harnesses.drivers.claude import Claude
from tests.harnesses.drivers.codex import Codex
from tests.harnesses.drivers.copilot import Copilot
from tests.harnesses.drivers.gemini import Gemini
from tests.harnesses.drivers.plugins import Kilo, Omp, OpenCode, Pi
from tests.harnesses.drivers.qwen import Qwen
from tests.harnesses.pins import PINS, cache_folder

MODELS = {
    Claude: "claude-mock",
    Codex: "other",
    Pi: "mock/m",
    Omp: "mock/m",
    OpenCode: "mock/other",
    Kilo: "mock/other",
    Copilot: "other",
    Qwen: "other",
    Gemini: "gemini-2.5-pro",
}


class Workshop(Desk):
    """A host with several harnesses, whose daemon runs in the desk's terminal. Its project is a repository."""

    def __init__(self, drivers, node, peer):
        self.drivers = [driver(self) for driver in drivers]
        super().__init__(drivers[0], node, peer)
        for driver in self.drivers[1:]:
            driver.configure()
        self.transit("install", *(driver.pin for driver in drivers))
        git = ["git", "-C", self.project, "-c", "user.name=t", "-c", "user.email=t@example.com"]
        for arguments in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "Begin"]):
            subprocess.run([*git, *arguments], env=self.env(), check=True)
        node.kill()
        settings = {"TRANSIT_DATA_DIR": node.data, "TRANSIT_SPAWN_FOLDERS": self.project, "TRANSIT_SPAWN_BY": "*"}
        self.daemon = self.terminal.open([node.transit, "daemon"], self.root, settings)
        self.daemon.shows("Connected to")

    def env(self):
        env = super().env()
        for driver in self.drivers[1:]:
            env |= driver.env() | {"PATH": f"{PINS[driver.pin].folder(cache_folder())}/node_modules/.bin:{env['PATH']}"}
        return env

    def where(self, driver):
        return {"harness": driver.pin, "host": self.node.name, "folder": str(self.project), "model": MODELS[driver]}

    def leftovers(self):
        """The command lines of all that runs here, but for the daemon, and Codex's server with its children."""
        found = []
        for process in self.terminal.processes():
            with contextlib.suppress(psutil.Error):
                is_shared = any("app-server" in each.cmdline() for each in [process, *process.parents()])
                if process.pid != self.daemon.pid and process.status() != psutil.STATUS_ZOMBIE and not is_shared:
                    found.append(process.cmdline())
        return found

    def close(self):
        print("--- left running", self.leftovers())
        for address in self.live():
            print(f"--- {address}\n{self.node.mesh.hub.run('screen', address).stdout.decode()}")
        super().close()
