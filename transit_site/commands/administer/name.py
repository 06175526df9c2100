import argparse
from pathlib import Path

from mesh.client.enrolment import find_enrolment
from mesh.client.folder import data_folder
from mesh.client.pins import pinned_name, set_pin
from mesh.protocol.addresses import parse_name
from transit_site.commands.base import Actions, CliCommand, Options
from transit_site.commands.hub import call_operation
from transit_site.commands.output import Report, Table


class NameCommand(CliCommand):
    """List, rename and release agents' names; pin a name to a folder on any host."""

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


def _list(options: Options) -> Report:
    listed = call_operation("name.list").result
    empty = "No agents yet; run `transit install`, then start one."
    return Report(listed, Table(listed["agents"], ["address", "status", "harness", "cwd", "forwards"], empty))


def _rename(options: Options) -> Report:
    renamed = call_operation("name.rename", address=options.address, new=options.new).result
    return Report(renamed, f"It is {renamed['address']} now, and its old address forwards.")


def _release(options: Options) -> Report:
    released = call_operation("name.release", address=options.address).result
    return Report(released, f"Released {released['address']}.")


def _pin(options: Options) -> Report:
    name, cwd = parse_name(options.name), str(Path.cwd())
    set_pin(data_folder(), cwd, name)
    return Report(_describe(name, cwd), f"Sessions that start in {cwd} will ask for the name {name}.")


def _unpin(options: Options) -> Report:
    cwd = str(Path.cwd())
    name = pinned_name(data_folder(), cwd)
    if name:
        set_pin(data_folder(), cwd, None)
    return Report(_describe(name, cwd), f"No name is pinned to {cwd}.")


def _describe(name: str | None, cwd: str) -> dict[str, str | None]:
    enrolment = find_enrolment(data_folder())
    return {"address": f"{name}@{enrolment.host}" if name and enrolment else name, "name": name, "folder": cwd}
