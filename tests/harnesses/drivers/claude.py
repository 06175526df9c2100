from tests.harnesses.desk import Driver
from tests.harnesses.drivers.starting import pinned, wait_for_tools
from tests.harnesses.model import Call


class Claude(Driver):
    pin = "claude"
    ready = "manual mode on"
    clear = "/clear"
    approval = "Do you want to proceed?"

    def configure(self):
        dialogs_seen = {
            "hasCompletedOnboarding": True,
            "theme": "dark",
            "customApiKeyResponses": {"approved": ["dummy"], "rejected": []},
            "projects": {str(self.desk.project): {"hasTrustDialogAccepted": True}},
        }
        self.desk.write(".claude.json", dialogs_seen)

    def env(self):
        return {
            "ANTHROPIC_BASE_URL": self.desk.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "ENABLE_TOOL_SEARCH": "false",
        }

    def command(self):
        return ["claude", "--allowedTools", "Bash,Write,Edit", "--permission-mode", "default"]

    def resume_command(self):
        return [*self.command(), "--continue"]

    def headless_command(self, prompt):
        return [*pinned(self.desk, "claude"), *self.command()[1:], "--print", prompt]

    def tool(self, name, /, **arguments):
        return Call(f"mcp__plugin_transit_transit__{name}", arguments)

    def shell(self, command):
        return Call("Bash", {"command": command})

    def read(self, path):
        return Call("Read", {"file_path": str(path)})

    def write(self, path, text):
        return Call("Write", {"file_path": str(path), "content": f"{text}\n"})

    def edit(self, path, old, new):
        return Call("Edit", {"file_path": str(path), "old_string": old, "new_string": new})

    def delegate(self, task):
        return Call("Agent", {"description": "Help", "prompt": task, "subagent_type": "general-purpose"})

    def opened(self, window):
        wait_for_tools(self.desk)


class OldClaude(Claude):
    """With neither an inbox socket nor monitors."""

    pin = "claude-old"
