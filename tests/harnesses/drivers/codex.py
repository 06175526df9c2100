import tomlkit

from tests.harnesses.desk import Driver
from tests.harnesses.drivers.starting import pinned, wait_for_tools
from tests.harnesses.model import Call, Say


class Codex(Driver):
    """As it starts by default: every window is a client of one shared process."""

    pin = "codex"
    ready = "m default"
    approval = "Allow"
    options = ()

    def configure(self):
        provider = {"name": "mock", "base_url": f"{self.desk.model.url}/v1", "wire_api": "responses"}
        settings = {
            "model": "m",
            "model_provider": "mock",
            "check_for_update_on_startup": False,
            "approval_policy": "on-request",
            "sandbox_mode": "danger-full-access",
            "analytics": {"enabled": False},
            "model_providers": {"mock": provider},
            "projects": {str(self.desk.project): {"trust_level": "trusted"}},
        }
        self.desk.write(".codex/config.toml", tomlkit.dumps(settings))

    def command(self):
        return ["codex", *self.options]

    def resume_command(self):
        return ["codex", "resume", "--last", *self.options]

    def headless_command(self, prompt):
        return [*pinned(self.desk, "codex"), "exec", "--skip-git-repo-check", prompt]

    def tool(self, name, /, **arguments):
        return Call(name, arguments, namespace="mcp__transit")

    def shell(self, command):
        return Call("exec_command", {"cmd": command, "login": False, "yield_time_ms": 30_000})

    def write(self, path, text):
        return self._patch(f"*** Add File: {path}\n+{text}")

    def edit(self, path, old, new):
        return self._patch(f"*** Update File: {path}\n@@\n-{old}\n+{new}")

    def _patch(self, change):
        # A model that Codex does not know has no tool for patches, and Codex takes this command for one.
        return self.shell(f"apply_patch <<'END'\n*** Begin Patch\n{change}\n*** End Patch\nEND")

    def delegate(self, task):
        return Call("spawn_agent", {"message": task}, namespace="multi_agent_v1")

    def opened(self, window):
        wait_for_tools(self.desk)


class LoneCodex(Codex):
    options = ("--no-daemon",)
    shows_dialogs = keeps_quiet = False

    def opened(self, window):
        super().opened(window)
        # Without the shared server, `codex queue` finds a thread only after its first turn.
        if "Noted." not in window.screen():
            self.desk.prompt(window, Say())
            window.shows("Noted.")
