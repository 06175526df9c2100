"""The drivers of the harnesses that take a JavaScript plugin."""

from tests.harnesses.desk import Driver
from tests.harnesses.model import Call
from tests.harnesses.pins import cache_folder


class Pi(Driver):
    pin = "pi"
    ready = "%/128k"
    working = "Working"
    interrupt = ("Escape",)
    approval = "Accept contact request"

    def configure(self):
        self.desk.write(".pi/agent/models.json", self.models())

    def models(self):
        provider = {"baseUrl": f"{self.desk.model.url}/v1", "api": "openai-completions", "apiKey": "dummy"}
        return {"providers": {"mock": provider | {"models": [{"id": "m"}]}}}

    def env(self):
        compiled = str(self.desk.pin.folder(cache_folder()) / "compiled")  # kept, or every start compiles it all again
        return {"PI_OFFLINE": "1", "NODE_COMPILE_CACHE": compiled, "BUN_RUNTIME_TRANSPILER_CACHE_PATH": compiled}

    def command(self):
        return ["pi", "--provider", "mock", "--model", "m"]

    def resume_command(self):
        return [*self.command(), "--continue"]

    def fork_command(self):
        (session,) = self.desk.home.glob(".*/agent/sessions/*/*.jsonl")
        return [*self.command(), "--fork", session]

    def headless_command(self, prompt):
        return [*self.command(), "--print", prompt]

    def tool(self, name, /, **arguments):
        return Call(f"transit_{name}", arguments)

    def shell(self, command):
        return Call("bash", {"command": command})

    def write(self, path, text):
        return Call("write", {"path": path.name, "content": f"{text}\n"})

    def edit(self, path, old, new):
        return Call("edit", {"path": path.name, "edits": [{"oldText": old, "newText": new}]})


class OldPi(Pi):
    pin = "pi-old"


class Omp(Pi):
    pin = "omp"
    ready = "128K"

    def configure(self, **more):
        self.desk.write(".omp/agent/models.yml", self.models())
        self.desk.write(".omp/agent/config.yml", {"startup": {"checkUpdate": False, "setupWizard": False}} | more)

    def command(self):
        return ["omp", "--model", "mock/m"]

    def env(self):
        return super().env() | {"PI_EDIT_VARIANT": "replace"}  # Its default needs hashes from an earlier result.

    def edit(self, path, old, new):
        return Call("edit", {"path": path.name, "old_string": old, "new_string": new})

    def delegate(self, task):
        return Call("task", {"context": "Help.", "tasks": [{"agent": "task", "task": task}]})


class OpenCode(Driver):
    pin = "opencode"
    ready = "ctrl+p"
    working = "esc interrupt"
    interrupt = ("Escape", "Escape")
    approval = "Permission required"
    starts_session_for_mail = True
    read_only_mode = "Plan"  # One Tab leads to it.
    disabled = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE")

    def configure(self, **more):
        options = {"baseURL": f"{self.desk.model.url}/v1", "apiKey": "dummy"}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}, "other": {}}}
        settings = {"model": "mock/m", "share": "disabled", "provider": {"mock": provider}}
        self.desk.write(f".config/{self.pin}/{self.pin}.json", settings | more)
        self.desk.write(f".local/state/{self.pin}/kv.json", {"animations_enabled": False})

    def env(self):
        switches = {f"{self.pin.upper()}_DISABLE_{feature}": "1" for feature in self.disabled}
        return switches | {"npm_config_offline": "true"}

    def command(self):
        return [self.pin]

    def resume_command(self):
        return [self.pin, "--continue"]

    def fork_command(self):
        return [*self.resume_command(), "--fork"]

    def headless_command(self, prompt):
        return [self.pin, "run", prompt]

    def tool(self, name, /, **arguments):
        return Call(f"transit_{name}", arguments)

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run it"})

    def write(self, path, text):
        return Call("write", {"filePath": str(path), "content": f"{text}\n"})

    def edit(self, path, old, new):
        return Call("edit", {"filePath": str(path), "oldString": old, "newString": new})

    def delegate(self, task):
        return Call("task", {"description": "Help", "prompt": task, "subagent_type": "general"})

    def is_read_only(self, request):
        return "Plan mode ACTIVE" in request.text


class Kilo(OpenCode):
    pin = "kilo"
    read_only_mode = "Ask"
    disabled = (*OpenCode.disabled, "CODEBASE_INDEXING", "PRESENCE", "SESSION_INGEST")

    def configure(self, **more):
        # On a busy machine, a snapshot takes so long that Kilo asks whether to go on.
        super().configure(**{"permission": {"bash": "allow"}, "snapshot": False} | more)

    def is_read_only(self, request):
        return "write" not in [tool["function"]["name"] for tool in request.body["tools"]]

    def confirm_refusal(self, window):
        window.shows("Reject permission")
        window.answer("Reject permission", "Enter")

    def bare(self, prompt):
        return prompt.partition("<environment_details>")[0].rstrip()
