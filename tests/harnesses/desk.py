"""One user's machine for one test: an empty home folder, a pinned harness, a mock model and a terminal."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.harnesses.model import Model
from tests.harnesses.pins import PINS, cache_folder
from tests.harnesses.terminal import TIMEOUT, Terminal, until
from tests.support.basics import unique


class Driver:
    """What differs between the harnesses."""

    pin: str  # a key of PINS
    ready: str  # on the screen once the harness takes input
    approval: str  # on the screen while it asks whether a contact may be accepted
    clear = "/new"
    compact = "/compact"
    shows_dialogs = True  # Its adapter can tell that it is blocked.
    keeps_quiet = True  # Its adapter can add a message without a turn.
    starts_session_for_mail = False  # A new window then changes its screen, and drops a key that is pressed meanwhile.

    def __init__(self, desk):
        self.desk = desk

    def configure(self):
        """Points the harness at `desk.model.url`, and turns its dialogs and updates off."""
        raise NotImplementedError

    def env(self):
        return {}

    def command(self):
        raise NotImplementedError

    def resume_command(self):
        """Continues the newest session."""
        raise NotImplementedError

    def headless_command(self, prompt):
        """Runs one prompt in a session of its own, and exits."""
        raise NotImplementedError

    def tool(self, name, /, **arguments):
        """The model's `Call` of a Transit tool."""
        raise NotImplementedError

    def shell(self, command):
        """The model's `Call` of a shell command, which must need no approval."""
        raise NotImplementedError

    def read(self, path):
        """The model's `Call` that reads a file, which some harnesses want before an edit."""
        return self.shell(f"cat {path}")

    def write(self, path, text):
        """The model's `Call` that writes a new file."""
        raise NotImplementedError

    def edit(self, path, old, new):
        """The model's `Call` that replaces the one line of a file that it has read."""
        raise NotImplementedError

    def delegate(self, task):
        """The model's `Call` that starts a subagent, or None if the harness has none."""

    def bare(self, prompt):
        """A prompt as the model got it, without what the harness adds to every one."""
        return prompt

    def confirm_refusal(self, window):
        """Does whatever a user has to after pressing Escape at a permission prompt."""

    def opened(self, window):
        """Does whatever a user has to before a window is reachable."""


class Desk:
    """The harness has neither `transit` on its PATH nor TRANSIT_DATA_DIR: what is installed must carry both."""

    def __init__(self, driver, node, peer):
        self.node, self.peer, self.pin = node, peer, PINS[driver.pin]
        self.root = Path(tempfile.mkdtemp(prefix="desk")).resolve()
        self.home, self.project = self.root / "home", self.root / "project"
        for name in ("home", "project", "tmp", "run", "bin"):
            (self.root / name).mkdir(mode=0o700)
        (self.root / "bin/node").symlink_to(shutil.which("node"))
        self.model, self.driver = Model(), driver(self)
        self.driver.configure()
        self.terminal = Terminal(self.root, self.env())

    def env(self):
        programs = self.pin.folder(cache_folder()) / "node_modules/.bin"
        return {
            "HOME": str(self.home),
            "TMPDIR": str(self.root / "tmp"),
            "XDG_RUNTIME_DIR": str(self.root / "run"),
            "PATH": f"{programs}:{self.root / 'bin'}:{os.defpath}",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
        } | self.driver.env()

    def write(self, path, content):
        """Writes a file below the home folder; anything but text goes as JSON."""
        (file := self.home / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))

    def transit(self, *arguments, may_fail=False):
        """Runs a command as this user, in the project folder, and gives its JSON."""
        env = self.env() | {"TRANSIT_DATA_DIR": str(self.node.data)}
        command = [self.node.transit, *arguments, "--json"]
        done = subprocess.run(command, env=env, cwd=self.project, capture_output=True, timeout=TIMEOUT, check=False)
        assert may_fail or done.returncode == 0, (done.stdout + done.stderr).decode()
        return json.loads(done.stdout)

    def launch(self, command=None, **env):
        """A window of the harness, once it takes input."""
        window = self.terminal.open(command or self.driver.command(), self.project, env)
        window.shows(self.driver.ready)
        return window

    def start(self, command=None, **env):
        """A window of the harness, once the mesh lists it; its `address` is set."""
        before = self.live().keys()
        window = self.launch(command, **env)
        self.driver.opened(window)
        (window.address,) = until(lambda: self.live().keys() - before, "the session to register")
        return window

    def live(self):
        """{address: status} of the live sessions in the project folder."""
        agents = self.peer.list_agents(query=str(self.project))["agents"]
        return {agent["address"]: agent["status"] for agent in agents if agent["status"] != "offline"}

    def becomes(self, window, status):
        until(lambda: self.live().get(window.address, "offline") == status, f"{window.address} to be {status}")

    def needs(self, window, attention):
        """Waits until the session has this attention, and gives its detail."""

        def listed():
            [agent] = self.peer.list_agents(query=f"{window.address} {self.project}")["agents"]
            return agent["attention"] == attention and agent

        return until(listed, f"the attention of {window.address} to be {attention}")["detail"]

    def send(self, window, message, **more):
        """Sends from the peer, and gives the message's id."""
        return self.peer.send_message(to=window.address, message=message, **more)["id"]

    def hears(self, text):
        """The newest request to the model that holds `text`, once there is one."""
        return until(lambda: self.model.latest(text), f"the model to be told {text!r}")

    def state(self, id):
        return self.peer.message_status(id=id)["recipients"][0]["state"]

    def acknowledged(self, id):
        until(lambda: self.state(id) == "injected", f"{id} to be acknowledged")

    def prompt(self, window, *steps):
        """Types a prompt that the model answers with these steps."""
        script = self.model.when(trigger := f"{unique('task')}.", *steps)
        window.submit(trigger)
        until(lambda: script.started, "the prompt to reach the model")
        return script

    def call(self, window, tool, **arguments):
        """Has the session's model call a Transit tool, and gives the text that it gets back."""
        script = self.prompt(window, self.driver.tool(tool, **arguments))
        return until(lambda: script.results, f"the result of {tool}")[0]

    def close(self):
        self.terminal.close()
        self.model.close()
        shutil.rmtree(self.root, ignore_errors=True)
