"""The `transit` command. It loads Django only for the commands that need it."""

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from mesh import __version__
from mesh.client.command import CliCommand, UsageError, exit_status
from mesh.client.output import Report, say
from mesh.client.start_up import loading
from mesh.protocol.text import quoted

# name: (what it does, where its class is). One under `management` needs Django; the others start without it.
GROUPS = {
    "Run a mesh": {
        "serve": ("Run the hub, its admin and this machine's daemon", "transit_site.commands.serve:Serve"),
        "enroll": ("Join this machine to a hub", "mesh.client.commands.enroll:Enroll"),
        "daemon": ("Run an enrolled machine's daemon", "transit_site.commands.daemon:RunDaemon"),
        "service": ("Keep the hub or daemon running in the background", "adapters.commands.service:Service"),
        "demo": ("Watch two agents talk through a crash", "transit_site.commands.demo:Demo"),
    },
    "Connect agents": {
        "install": ("Connect the agent harnesses on this machine", "adapters.commands.install:Install"),
        "uninstall": ("Disconnect them again", "adapters.commands.install:Uninstall"),
        "mcp": ("Serve the tools to a harness, on stdio", "mesh.mcp.stdio:Mcp"),
        "adapter": ("Run a harness's adapter (its plugin does this)", "adapters.commands.adapter:Adapter"),
        "skill": ("Print the skill that teaches agents to use Transit", "mesh.client.commands.skill:Skill"),
    },
    "Talk and watch": {
        "send": ("Send a message", "transit_site.commands.messages:Send"),
        "inbox": ("Read an inbox", "transit_site.commands.messages:Inbox"),
        "tail": ("Follow the mesh's traffic", "transit_site.commands.tail:Tail"),
        "status": ("Show this machine's daemon and agents", "mesh.client.commands.status:Status"),
        "doctor": ("Check the set-up, and say how to mend it", "adapters.commands.doctor:Doctor"),
        "admin": ("Print a one-time link to the admin", "transit_site.commands.admin:Admin"),
    },
    "Administer the hub": {
        "host": ("Add, list and revoke machines", "mesh.management.commands.host:Command"),
        "name": ("List, rename, release and pin names", "mesh.management.commands.name:Command"),
        "room": ("Manage rooms and their members", "mesh.management.commands.room:Command"),
        "agent": ("Manage guests and their tokens", "mesh.management.commands.agent:Command"),
        "contact": ("Decide contact requests", "mesh.management.commands.contact:Command"),
        "integration": ("Connect chat services and webhooks", "mesh.management.commands.integration:Command"),
        "delivery": ("See what became of messages", "mesh.management.commands.delivery:Command"),
        "config": ("Show and change settings", "mesh.client.commands.config:Config"),
        "prune": ("Erase old bodies and attachments now", "mesh.management.commands.prune:Command"),
        "backup": ("Save the hub's whole state to a file", "mesh.management.commands.backup:Command"),
        "restore": ("Set up a hub from a backup", "transit_site.commands.restore:Restore"),
    },
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}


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
    if next((word for word in arguments if word != "help"), "") in (*COMMANDS, "--version", "--json"):
        return _run(arguments)
    from django.core import management

    class Utility(management.ManagementUtility):
        def fetch_command(self, subcommand: str) -> management.BaseCommand:
            if subcommand not in management.get_commands():
                raise _unknown(subcommand)
            return super().fetch_command(subcommand)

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
    return _load(COMMANDS[name][1]).main(name, rest)


def _load(path: str) -> CliCommand:
    module, _, name = path.partition(":")
    with loading():
        if ".management." in module:
            importlib.import_module("django").setup()
        return getattr(importlib.import_module(module), name)()


def _unknown(name: str) -> UsageError:
    import difflib  # every command pays for what is imported at the top

    near = difflib.get_close_matches(name[:40].lower(), COMMANDS, n=1)
    step = f"did you mean `transit {near[0]}`?" if near else "see `transit --help`."
    return UsageError(f"There is no command {quoted(name)}; {step}")


def _overview() -> str:
    lines = ["usage: transit COMMAND [--json] [--help] | --version", "", "A durable message mesh for AI agents."]
    for title, group in GROUPS.items():
        lines += ["", f"{title}:", *(f"  {name:<12} {summary}" for name, (summary, _) in group.items())]
    return "\n".join(lines)
