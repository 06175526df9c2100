import argparse

from mesh.protocol import limits
from mesh.protocol.tools import ROOM_POLICIES
from transit_site.commands.base import Actions, CliCommand, Options, count
from transit_site.commands.hub import call_operation
from transit_site.commands.output import Report, Table, transcript


class RoomCommand(CliCommand):
    """Manage rooms and their members. To post in one: transit send '#NAME' MESSAGE."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        create = actions.add("create", _create, "Create a room")
        actions.add("list", _list, "List the rooms")
        add = actions.add("add", _add, "Put an agent in a room")
        remove = actions.add("remove", _remove, "Take an agent out of a room")
        log = actions.add("log", _log, "Show a room's members and newest posts")
        delete = actions.add("delete", _delete, "Delete a room; its posts stay in the ledger")
        for action in (create, add, remove, log, delete):
            action.add_argument("name", metavar="NAME", help="the room, as ops or '#ops'")
        for action in (add, remove):
            action.add_argument("address", metavar="ADDRESS", help="an agent or a guest")
        create.add_argument(
            "--policy",
            type=str.lower,
            choices=ROOM_POLICIES,
            default="open",
            help="open (the default): any fleet agent may join; invite: only those whom you add",
        )
        log.add_argument("--after", type=count, metavar="N", help="the posts that follow this number")
        log.add_argument(
            "--limit", type=count, default=limits.PAGE_ENTRIES, metavar="N", help="default 50, at most 200"
        )


def _create(options: Options) -> Report:
    created = call_operation("room.create", name=options.name, policy=options.policy).result
    return Report(created, f"Created {created['room']}.")


def _list(options: Options) -> Report:
    listed = call_operation("room.list").result
    empty = "No rooms yet; make one with `transit room create NAME`."
    return Report(listed, Table(listed["rooms"], ["room", "policy", "members"], empty))


def _add(options: Options) -> Report:
    added = call_operation("room.add", name=options.name, address=options.address).result
    return Report(added, f"{added['address']} is in {added['room']}.")


def _remove(options: Options) -> Report:
    removed = call_operation("room.remove", name=options.name, address=options.address).result
    return Report(removed, f"{removed['address']} is not in {removed['room']}.")


def _log(options: Options) -> Report:
    log = call_operation("room.log", name=options.name, after=options.after, limit=options.limit).result
    return Report(log, f"Members: {', '.join(log['members']) or 'none'}\n", transcript(log["messages"]) or "No posts.")


def _delete(options: Options) -> Report:
    deleted = call_operation("room.delete", name=options.name).result
    return Report(deleted, f"Deleted {deleted['room']}.")
