from tests.harnesses.desk import Driver
from tests.harnesses.drivers.starting import pinned, wait_for_tools
from tests.harnesses.model import Call
from tests.harnesses.pins import cache_folder


class Qwen(Driver):
    pin = "qwen"
    ready = "Type your message"
    clear = "/clear"
    compact = "/compress"
    approval = "Allow execution of"

    def configure(self):
        settings = {
            "security": {"auth": {"selectedType": "openai"}},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "permissions": {"allow": ["Bash", "Edit", "Write", "Agent"]},
            "tools": {"approvalMode": "default", "useRipgrep": False},
            "memory": {"enableManagedAutoMemory": False},
            "ui": {"enableFollowupSuggestions": False, "accessibility": {"enableLoadingPhrases": False}},
        }
        self.desk.write(".qwen/settings.json", settings)

    def env(self):
        return {
            "OPENAI_BASE_URL": f"{self.desk.model.url}/v1",
            "OPENAI_API_KEY": "dummy",
            "OPENAI_MODEL": "m",
            "NODE_COMPILE_CACHE": str(self.desk.pin.folder(cache_folder()) / "compiled"),
        }

    def command(self):
        return ["qwen"]

    def resume_command(self):
        return ["qwen", "--continue"]

    def headless_command(self, prompt):
        return [*pinned(self.desk, "qwen"), "--prompt", prompt]

    def tool(self, name, /, **arguments):
        return Call(f"mcp__transit__{name}", arguments)

    def shell(self, command):
        return Call("run_shell_command", {"command": command, "is_background": False})

    def read(self, path):
        return Call("read_file", {"file_path": str(path)})

    def write(self, path, text):
        return Call("write_file", {"file_path": str(path), "content": f"{text}\n"})

    def edit(self, path, old, new):
        return Call("edit", {"file_path": str(path), "old_string": old, "new_string": new})

    def delegate(self, task):
        return Call("agent", {"description": "Help", "prompt": task, "subagent_type": "general-purpose"})

    def opened(self, window):
        wait_for_tools(self.desk)
