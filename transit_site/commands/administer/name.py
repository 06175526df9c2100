import argparse
from pathlib import Path

from django.conf import settings

from mesh.client.enrolment import find_enrolment
from mesh.client.pins import pinned_name, set_pin
from mesh.ledger.agents import directory
from mesh.ledger.agents.lookup import operator
from mesh.ledger.membership import names
from mesh.protocol.addresses import parse_name
from transit_site.commands.base import Actions, Options
from transit_site.commands.output import Report, Table
from transit_site.management.base import LedgerCommand


class NameCommand(LedgerCommand):
    """List, rename and release agents' names on the hub; pin a name to a folder on any host."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        actions.add("list", _list, "List every agent, offline ones too")
        rename = actions.add("rename", _rename, "Rename an agent; its old address forwards")
        rename.add_argument("address", metavar="ADDRESS", help="from `transit name list`")
        rename.add_argument("new", metavar="NEW", help="a name; the host stays")
        release = actions.add("release", _release, "Free an offline agent's name; its open mail becomes dead letters")
        release.add_argument("address", metavar="ADDRESS", help="from `transit name list`")
        pin = actions.add("pin", _pin, "Have sessions that start in this folder ask for a name")
        pin.add_argument("name", metavar="NAME", help="a letter, then up to 31 letters, digits or hyphens")
        actions.add("unpin", _unpin, "Remove this folder's pin")

    def run(self, options: Options) -> Report | None:
        return options.action(options) if options.action in (_pin, _unpin) else super().run(options)


def _list(options: Options) -> Report:
    agents = directory.list_names(operator())
    empty = "No agents yet; run `transit install`, then start one."
    return Report({"agents": agents}, Table(agents, ["address", "status", "harness", "cwd", "forwards"], empty))


def _rename(options: Options) -> Report:
    agent = names.rename(options.address, options.new)
    return Report({"address": agent.address}, f"It is {agent} now, and its old address forwards.")


def _release(options: Options) -> Report:
    agent = names.release(options.address)
    return Report({"address": agent.address}, f"Released {agent}.")


def _pin(options: Options) -> Report:
    name, cwd = parse_name(options.name), str(Path.cwd())
    set_pin(settings.TRANSIT_FOLDER, cwd, name)
    return Report(_describe(name, cwd), f"Sessions that start in {cwd} will ask for the name {name}.")


def _unpin(options: Options) -> Report:
    cwd = str(Path.cwd())
    name = pinned_name(settings.TRANSIT_FOLDER, cwd)
    if name:
        set_pin(settings.TRANSIT_FOLDER, cwd, None)
    return Report(_describe(name, cwd), f"No name is pinned to {cwd}.")


def _describe(name: str | None, cwd: str) -> dict[str, str | None]:
    enrolment = find_enrolment(settings.TRANSIT_FOLDER)
    return {"address": f"{name}@{enrolment.host}" if name and enrolment else name, "name": name, "folder": cwd}
