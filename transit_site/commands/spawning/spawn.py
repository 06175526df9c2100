import argparse
from pathlib import Path
from typing import Any

from mesh.client.enrolment import find_enrolment
from mesh.client.folder import data_folder
from transit_site.commands.base import Options
from transit_site.commands.output import Report
from transit_site.commands.talk.as_caller import CallerCommand, find_caller


class Spawn(CallerCommand):
    """Start an agent in a window of Transit's own tmux server, on a host whose settings allow it."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("harness", metavar="HARNESS", help="as `transit install` names it, such as claude")
        parser.add_argument("name", metavar="NAME", help="the agent's name")
        parser.add_argument("--host", metavar="HOST", help="default: this one")
        parser.add_argument("--folder", metavar="PATH", default=".", help="on that host; default: the current one")
        parser.add_argument("--worktree", metavar="BRANCH", help="work in a git worktree of this branch, made if new")
        parser.add_argument("--model", metavar="MODEL", help="as the harness names it")
        parser.add_argument("--message", metavar="TEXT", help="send it this as its first message")
        parser.add_argument("--resume", action="store_true", help="continue the conversation that this name last had")
        super().add_arguments(parser)

    def run(self, options: Options) -> Report:
        caller = find_caller(options)
        enrolment = find_enrolment(data_folder())
        own_host = enrolment.host if enrolment else None
        started = caller.call(
            "spawn_agent",
            name=options.name,
            harness=options.harness,
            host=options.host or own_host,
            folder=options.folder if options.folder.startswith("~") else str(Path(options.folder).absolute()),
            worktree=options.worktree,
            model=options.model,
            message=options.message,
            resume=options.resume,
        )
        return Report(started, *_lines(started, own_host))


def _lines(started: dict[str, Any], own_host: str | None) -> list[str]:
    address = started["address"]
    host = address.partition("@")[2]
    lines = [f"Started {address} in {started['folder']}."]
    if started["attention"] == "blocked":
        lines.append("It is blocked: it is still starting, waits at a dialog, or lacks `transit install` on its host.")
    if note := started.get("note"):
        lines.append(note)
    there = "" if host == own_host else f" on {host}"
    return [
        *lines,
        f"See its window with `transit screen {address}`, or go there with `transit attach {address}`{there}.",
    ]
