"""Adds Transit's tools, its hooks and the skill to Qwen Code."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from adapters.harnesses.installing.installer import Item, Launch, Part, Problem, folder_from, skill_file
from adapters.harnesses.installing.settings_json import SettingsInstaller
from mesh.protocol.tools import TOOLS

_HOOK_SECONDS = 30
_LONGEST_TIMEOUT_MILLISECONDS = 2_000_000_000  # Qwen Code reads a timeout of 1,000 or more as milliseconds.


class QwenInstaller(SettingsInstaller):
    def home(self) -> Path:
        return folder_from("QWEN_HOME", "~/.qwen")

    def parts(self, launch: Launch) -> Sequence[Part]:
        rules = [("ask" if tool.needs_approval else "allow", f"mcp__transit__{tool.name}") for tool in TOOLS.values()]
        rules.append(("allow", "Skill(transit)"))
        return [
            # A tool is otherwise hidden until the model has searched for it.
            self.server(launch, {}, alwaysLoadTools=True),
            *(Item(self.settings_file, ("permissions", verdict), rule) for verdict, rule in rules),
            *self._hooks(launch),
            skill_file(self.home()),
        ]

    def problems(self) -> Iterable[Problem]:
        yield from super().problems()
        if self.setting("disableAllHooks"):
            yield self.problem("Hooks are off, so Qwen Code's sessions get no address.", "disableAllHooks")
        if self.setting("agents.crossSessionMessaging") is False:
            yield self.problem("Qwen Code has no inbox socket, so nothing wakes it.", "agents.crossSessionMessaging")
        if (inbound := self.setting("agents.crossSessionInbound")) in ("hold", "refuse"):
            what = f"Qwen Code is set to {inbound} messages from other sessions, Transit's included."
            yield self.problem(what, "agents.crossSessionInbound")
        if self.setting("general.chatRecording") is False:
            yield self.problem("Qwen Code saves no chats, so it acknowledges no message.", "general.chatRecording")

    def _hooks(self, launch: Launch) -> list[Item]:
        note = {"type": "command", "name": "transit", "command": launch.hook_command("qwen"), "timeout": _HOOK_SECONDS}
        in_background = note | {"async": True}
        adapter = in_background | {
            "name": "transit-inbox",
            "command": "exec " + launch.shell_command("adapter", "listen", "--harness", "qwen"),
            "timeout": _LONGEST_TIMEOUT_MILLISECONDS,
        }
        return [
            self.hooks("SessionStart", note, adapter),
            self.hooks("UserPromptSubmit", note),
            self.hooks("PreToolUse", in_background),
            self.hooks("PostToolUse", note, matcher="^(write_file|edit|notebook_edit)$"),
            self.hooks("PreCompact", note),
            self.hooks("Stop", note),
            self.hooks("StopFailure", note),
            # An adapter that has ended is replaced here, and not by a hook of the turn, which Escape would end again.
            self.hooks("Notification", note, adapter, matcher="idle_prompt|permission_prompt"),
        ]
