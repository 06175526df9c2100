"""The driver of Copilot CLI."""

from tests.harnesses.desk import Driver
from tests.harnesses.model import Call
from tests.harnesses.pins import cache_folder

_PERMITTED = ("--allow-tool=shell", "--allow-tool=write", "--allow-all-paths")


class Copilot(Driver):
    pin = "copilot"
    ready = "/ commands"
    working = "esc "
    interrupt = ("C-c",)
    approval = "Do you want to use this tool?"
    clear = "/clear"

    def configure(self):
        self.desk.write(".copilot/config.json", {"trustedFolders": [str(self.desk.project)]})
        self.desk.write(".copilot/settings.json", {"banner": "never", "showTipsOnStartup": False})

    def env(self):
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{self.desk.model.url}/v1",
            "COPILOT_MODEL": "m",
            # This is kept, or every start unpacks 235 MB again.
            "COPILOT_CACHE_HOME": str(self.desk.pin.folder(cache_folder()) / "unpacked"),
        }

    def command(self):
        return ["copilot", *_PERMITTED]

    def resume_command(self):
        return [*self.command(), "--continue"]

    def headless_command(self, prompt):
        # Copilot keeps its provider's variables from the commands that it runs.
        variables = [f"{name}={value}" for name, value in self.env().items()]
        return ["env", *variables, *self.command(), "--prompt", prompt]

    def bare(self, prompt):
        return prompt.rpartition("</current_datetime>")[2].strip()

    def tool(self, name, /, **arguments):
        return Call(f"transit-{name}", arguments)

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run it", "initial_wait": 600})

    def write(self, path, text):
        return Call("create", {"path": str(path), "file_text": f"{text}\n"})

    def edit(self, path, old, new):
        return Call("edit", {"path": str(path), "old_str": old, "new_str": new})

    def delegate(self, task):
        return Call("task", {"description": "Help", "name": "helper", "prompt": task, "agent_type": "general-purpose"})
