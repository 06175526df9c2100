"""The `transit` command. It loads Django only for the commands that need it."""

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

from mesh import __version__
from mesh.client.start_up import loading
from mesh.protocol.text import quoted
from transit_site.commands.base import CliCommand, UsageError, exit_status
from transit_site.commands.output import Report, say


class Command(NamedTuple):
    summary: str
    path: str  # of its class, under transit_site.commands
    needs_django: bool = False

    def load(self) -> CliCommand:
        module, _, name = self.path.partition(":")
        if self.needs_django:
            importlib.import_module("django").setup()
        return getattr(importlib.import_module(f"transit_site.commands.{module}"), name)()


GROUPS = {
    "Run a mesh": {
        "serve": Command("Run the hub, its console and this machine's daemon", "run.serve:Serve"),
        "enroll": Command("Join this machine to a hub", "run.enroll:Enroll"),
        "daemon": Command("Run an enrolled machine's daemon", "run.daemon:RunDaemon"),
        "service": Command("Keep the hub or daemon running in the background", "run.service:Service"),
        "demo": Command("Watch two agents talk through a crash", "run.demo:Demo"),
    },
    "Connect agents": {
        "install": Command("Connect the agent harnesses on this machine", "connect.install:Install"),
        "uninstall": Command("Disconnect them again", "connect.install:Uninstall"),
        "mcp": Command("Serve the tools to a harness, on stdio", "connect.mcp:Mcp"),
        "adapter": Command("Run a harness's adapter (its plugin does this)", "connect.adapter:Adapter"),
        "skill": Command("Print the skill that teaches agents to use Transit", "connect.skill:Skill"),
    },
    "Start agents": {
        "spawn": Command("Start an agent, on this or another host", "spawning.spawn:Spawn"),
        "stop": Command("Stop a started agent", "spawning.stop:Stop"),
        "screen": Command("Print what a started agent's window shows", "spawning.screen:Screen"),
        "attach": Command("Go to a started agent's window, on its host", "spawning.attach:Attach"),
    },
    "Talk and watch": {
        "send": Command("Send a message", "talk.send:Send"),
        "ask": Command("Send a request, and print its answer", "talk.ask:Ask"),
        "inbox": Command("Read an inbox", "talk.inbox:Inbox"),
        "attachment": Command("Save a file that came with a message", "talk.attachment:AttachmentCommand"),
        "who": Command("List the agents and what they are doing", "talk.who:Who"),
        "tail": Command("Follow the mesh's traffic", "talk.tail:Tail"),
        "status": Command("Show this machine's daemon and agents", "talk.status:Status"),
        "doctor": Command("Check the set-up, and say how to mend it", "talk.doctor:Doctor"),
        "admin": Command("Print a one-time link to the console", "talk.admin:Admin"),
    },
    "Administer the hub": {
        "host": Command("Add, list and revoke machines", "administer.host:HostCommand"),
        "name": Command("List, rename, release and pin names", "administer.name:NameCommand"),
        "room": Command("Manage rooms and their members", "administer.room:RoomCommand"),
        "agent": Command("Manage guests and their tokens", "administer.agent:AgentCommand"),
        "oauth": Command("List and revoke OAuth clients", "administer.oauth:OAuthCommand"),
        "contact": Command("Decide contact requests", "administer.contact:ContactCommand"),
        "integration": Command("Connect chat services and webhooks", "administer.integration:IntegrationCommand"),
        "delivery": Command("See what became of messages", "administer.delivery:DeliveryCommand"),
        "request": Command("See who waits for whose answer", "administer.request:RequestCommand"),
        "alert": Command("See and dismiss what needs attention", "administer.alert:AlertCommand"),
        "config": Command("Show and change settings", "administer.config:Config"),
        "prune": Command("Erase old bodies and attachments now", "administer.prune:PruneCommand"),
        "backup": Command("Save the hub's whole state to a file", "administer.backup:BackupCommand", needs_django=True),
        "restore": Command("Set up a hub from a backup", "administer.restore:Restore"),
    },
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}
_DJANGO_SERVERS = ("runserver", "testserver")


def main() -> None:
    _exit_with(_run)


def manage() -> None:
    """The same, with Django's own commands beside Transit's."""
    _exit_with(_run_or_leave_to_django)


def _exit_with(run: Callable[[Sequence[str]], int]) -> NoReturn:
    os.environ["DJANGO_SETTINGS_MODULE"] = "transit_site.settings"
    arguments = sys.argv[1:]
    sys.exit(exit_status(lambda: run(arguments), arguments))


def _run_or_leave_to_django(arguments: Sequence[str]) -> int:
    if next((word for word in arguments if word != "help"), "") in (*COMMANDS, *_DJANGO_SERVERS, "--version", "--json"):
        return _run(arguments)
    from django.core import management

    class Utility(management.ManagementUtility):
        def fetch_command(self, subcommand: str) -> management.BaseCommand:
            if subcommand not in management.get_commands():
                raise _unknown(subcommand)
            return super().fetch_command(subcommand)

        def main_help_text(self, commands_only: bool = False) -> str:
            if commands_only:
                return "\n".join(sorted({*COMMANDS, *management.get_commands()}))
            return f"{_overview()}\n{super().main_help_text()}"

    Utility().execute()
    return 0


def _run(arguments: Sequence[str]) -> int:
    name, *rest = arguments or ["--help"]
    if name == "--json" and rest:
        return _run([*rest, name])
    if name == "help" and rest:
        return _run([*rest, "--help"])
    if name in ("--help", "-h", "help"):
        say(_overview())
        return 0
    if name == "--version":
        Report({"version": __version__}, f"transit {__version__}").show("--json" in rest)
        return 0
    if name not in COMMANDS:
        raise _unknown(name)
    with loading():
        command = COMMANDS[name].load()
    return command.main(name, rest)


def _unknown(name: str) -> UsageError:
    if name in _DJANGO_SERVERS:
        return UsageError(f"Django's {name} would serve only the console, and no hub; run `transit serve`.")
    import difflib  # every command pays for what is imported at the top

    near = difflib.get_close_matches(name[:40].lower(), COMMANDS, n=1)
    step = f"did you mean `transit {near[0]}`?" if near else "see `transit --help`."
    return UsageError(f"There is no command {quoted(name)}; {step}")


def _overview() -> str:
    lines = ["usage: transit COMMAND [--json] [--help] | --version", "", "A durable message mesh for AI agents."]
    for title, group in GROUPS.items():
        lines += ["", f"{title}:", *(f"  {name:<12} {command.summary}" for name, command in group.items())]
    return "\n".join(lines)
