import argparse
import functools
import sys
import time
from collections.abc import Callable
from datetime import datetime
from typing import NoReturn

from mesh.client.daemon_client import call_daemon
from mesh.client.enrolment import has_ledger
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from transit_site.commands.base import Options
from transit_site.commands.output import Report, Table, clear_screen, say
from transit_site.commands.talk.as_caller import Caller, CallerCommand, LocalCaller, Result, find_caller
from transit_site.commands.talk.following import outlasting_outages, until_reader_goes

_COLUMNS = ("address", "status", "attention", "detail", "since", "push", "harness", "repo", "branch", "cwd", "title")
_POLL_SECONDS = 1


class Who(CallerCommand):
    """List the mesh's agents and what they are doing, live ones first. It works on any host."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "query", nargs="*", metavar="QUERY", help="words of an address, harness, folder, title, repo or branch"
        )
        parser.add_argument("--watch", action="store_true", help="show the list again whenever it changes")
        super().add_arguments(parser)

    def run(self, options: Options) -> Report:
        look = functools.partial(_list_agents, find_caller(options), options)
        if options.watch:
            _watch(look, options.json)
        return _report(look())


def _list_agents(caller: Caller, options: Options) -> Result:
    query = " ".join(options.query)
    if isinstance(caller, LocalCaller) and not options.as_operator:
        try:
            return call_daemon(caller.folder, "who", {"query": query})
        except TransitError as error:
            if error.code == "daemon_unavailable" and has_ledger(caller.folder):
                caller = LocalCaller(caller.folder, as_operator=True)
            elif error.code != "invalid_argument":  # An older daemon or hub lists agents only for an agent.
                raise
    return caller.call("list_agents", query=query)


def _watch(look: Callable[[], Result], as_json: bool) -> NoReturn:
    listed = look()
    with until_reader_goes():
        while True:
            if not as_json and sys.stdout.isatty():
                clear_screen()
            _report(listed).show(as_json)
            shown = listed
            while listed == shown:
                time.sleep(_POLL_SECONDS)
                listed = outlasting_outages(look)
            if not as_json:
                say("")


def _report(listed: Result) -> Report:
    agents = listed["agents"]
    # Columns that say nothing of anybody are left out, so that the others fit a terminal.
    columns = [column for column in _COLUMNS if any(agent.get(column) not in (None, "") for agent in agents)]
    rows = [agent | {"since": _local_time(agent.get("since"))} for agent in agents]
    notes = [listed["note"]] if "note" in listed else []
    if listed.get("more"):
        notes.append(f"These are the first {limits.LISTED_AGENTS}; narrow them with a query.")
    return Report(listed, Table(rows, columns, "No agents."), *notes)


def _local_time(ts: str | None) -> str | None:
    if not ts:
        return None
    moment = datetime.fromisoformat(ts).astimezone()
    return moment.strftime("%H:%M:%S" if moment.date() == datetime.now().astimezone().date() else "%Y-%m-%d")
