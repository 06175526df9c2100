"""A private tmux server, and the programs in its windows."""

import contextlib
import ctypes
import subprocess
import time

import psutil

from tests.support import basics

TIMEOUT = 240
_ECHO_SECONDS = 30
_PR_SET_CHILD_SUBREAPER = 36
_PASTE_GUARD_SECONDS = 0.5  # a harness takes an Enter that follows text at once for part of a paste


def until(condition, what, timeout=TIMEOUT):
    return basics.until(lambda: condition() or time.sleep(0.15), what, timeout)


class Terminal:
    def __init__(self, folder, environment):
        self.windows, self._socket = [], folder / "tmux.sock"
        (settings := folder / "tmux.conf").write_text("set -g remain-on-exit on\nset -s escape-time 0\n")
        # Orphans go to this server and not to init, so that `close` finds all that was started in it.
        self._server = subprocess.Popen(
            ["tmux", "-u", "-D", "-S", self._socket, "-f", settings],
            env=environment,
            stdin=subprocess.DEVNULL,
            preexec_fn=lambda: ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0),
        )
        self._environment = environment
        until(self._socket.exists, "tmux")

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-S", self._socket, *map(str, arguments)]
        return subprocess.run(command, env=self._environment, capture_output=True, text=True, check=True).stdout

    def open(self, command, cwd, env):
        variables = [f"{name}={value}" for name, value in env.items()]
        options = ["-d", "-x", 160, "-y", 50, "-c", cwd, "-P", "-F", "#{pane_id} #{pane_pid}"]
        pane, pid = self.tmux("new-session", *options, "env", *variables, *command).split()
        self.windows.append(window := Window(self, pane, int(pid)))
        return window

    def processes(self):
        return psutil.Process(self._server.pid).children(recursive=True)

    def close(self):
        for window in self.windows:
            print(f"--- window {window.pane}\n{window.screen().strip()}")
        while running := [process for process in self.processes() if _kill(process)]:
            psutil.wait_procs(running, timeout=1)
        self._server.kill()
        self._server.wait()


class Window:
    def __init__(self, terminal, pane, pid):
        self.terminal, self.pane, self.pid = terminal, pane, pid
        self.address = None

    def screen(self):
        return self.terminal.tmux("capture-pane", "-p", "-J", "-t", self.pane)

    def shows(self, text):
        until(lambda: text in self.screen(), f"{text!r} on the screen")

    def press(self, *keys):
        self.terminal.tmux("send-keys", "-t", self.pane, *keys)

    def answer(self, dialog, key):
        """A dialog that has only just opened ignores a key, which is then pressed again."""
        for _ in range(TIMEOUT // _ECHO_SECONDS):
            self.press(key)
            with contextlib.suppress(AssertionError):
                return until(lambda: dialog not in self.screen(), "the dialog to close", _ECHO_SECONDS)
        raise AssertionError(f"{key} does not close the dialog {dialog!r}")

    def type(self, text):
        """A harness that is still drawing its prompt drops what is typed, which is then typed again."""
        for _ in range(TIMEOUT // _ECHO_SECONDS):
            self.press("-l", "--", text)
            with contextlib.suppress(AssertionError):
                return until(lambda: text[-30:] in self.screen(), "the echo", _ECHO_SECONDS)
            self.press("C-u")
        raise AssertionError(f"{text!r} never showed on the screen")

    def submit(self, text):
        self.type(text)
        time.sleep(_PASTE_GUARD_SECONDS)
        self.press("Enter")

    def kill(self):
        """SIGKILL for the program and all that it started."""
        program = psutil.Process(self.pid)
        for process in [program, *program.children(recursive=True)]:
            _kill(process)


def _kill(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        if process.status() != psutil.STATUS_ZOMBIE:
            process.kill()
            return True
    return False
