from tests.harnesses.desk import Driver
from tests.harnesses.drivers.starting import pinned, wait_for_tools
from tests.harnesses.model import Call
from tests.harnesses.pins import cache_folder
from tests.support.basics import unique


class Gemini(Driver):
    pin = "gemini"
    ready = "Type your message"
    clear = "/clear"
    approval = "Allow execution of"

    def configure(self):
        settings = {
            "model": {"name": "gemini-2.5-flash"},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "tools": {
                "allowed": ["run_shell_command", "write_file", "replace"],
                "shell": {"enableInteractiveShell": False},
            },
            "ui": {"showSpinner": False},
        }
        self.desk.write(".gemini/settings.json", settings)
        self.desk.write(".gemini/trustedFolders.json", {str(self.desk.project): "TRUST_FOLDER"})

    def env(self):
        return {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": self.desk.model.url,
            "NODE_COMPILE_CACHE": str(self.desk.pin.folder(cache_folder()) / "compiled"),
        }

    def command(self):
        return ["gemini"]

    def resume_command(self):
        return ["gemini", "--resume", "latest"]

    def headless_command(self, prompt):
        return [*pinned(self.desk, "gemini"), "--prompt", prompt]

    def tool(self, name, /, **arguments):
        return Call(f"mcp_transit_{name}", arguments)

    def shell(self, command):
        # Gemini CLI asks about any command with a redirection or a substitution, whatever is allowed.
        (script := self.desk.project / f"{unique('command')}.sh").write_text(command)
        return Call("run_shell_command", {"command": f"sh {script}"})

    def read(self, path):
        return Call("read_file", {"file_path": str(path)})

    def write(self, path, text):
        return Call("write_file", {"file_path": path.name, "content": f"{text}\n"})

    def edit(self, path, old, new):
        return Call("replace", {"file_path": str(path), "instruction": "Do.", "old_string": old, "new_string": new})

    def opened(self, window):
        wait_for_tools(self.desk)
