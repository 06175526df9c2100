import hashlib

import tomlkit

from tests.harnesses.desk import Driver
from tests.harnesses.drivers.starting import pinned
from tests.harnesses.model import Call
from tests.harnesses.pins import cache_folder
from tests.support.basics import TRANSIT


class Kimi(Driver):
    """`transit install` does not know it, so it has only the `transit mcp` that its user has added."""

    pin = "kimi"
    ready = "context:"
    approval = "Approve once"

    def configure(self):
        settings = {
            "default_model": "m",
            "providers": {"mock": {"type": "openai", "base_url": f"{self.desk.model.url}/v1", "api_key": "dummy"}},
            "models": {"m": {"provider": "mock", "model": "m", "max_context_size": 200_000}},
        }
        self.desk.write(".kimi-code/config.toml", tomlkit.dumps(settings))
        trust = f"wd_project_{hashlib.sha256(bytes(self.desk.project)).hexdigest()[:12]}"
        self.desk.write(f".kimi-code/workspace-trust/{trust}", {"root": str(self.desk.project), "trustedAt": 1})
        if self.desk.node:
            variables = {"TRANSIT_DATA_DIR": str(self.desk.node.data), "TRANSIT_TMUX_WAKE": "true"}
            server = {"command": str(TRANSIT), "args": ["mcp"], "env": variables}
            self.desk.write(".kimi-code/mcp.json", {"mcpServers": {"transit": server}})

    def env(self):
        return {
            "KIMI_CODE_NO_AUTO_UPDATE": "1",
            "KIMI_DISABLE_TELEMETRY": "1",
            "NODE_COMPILE_CACHE": str(self.desk.pin.folder(cache_folder()) / "compiled"),
        }

    def command(self):
        return ["kimi"]

    def resume_command(self):
        return [*self.command(), "--continue"]

    def headless_command(self, prompt):
        return [*pinned(self.desk, "kimi"), "--prompt", prompt]

    def tool(self, name, /, **arguments):
        return Call(f"mcp__transit__{name}", arguments)

    def shell(self, command):
        return Call("Bash", {"command": command})
