import argparse

from mesh.ledger.agents.lookup import operator
from mesh.ledger.messaging import rooms
from mesh.models import Room
from mesh.protocol import limits
from transit_site.commands.base import Actions, Options, count
from transit_site.commands.output import Report, Table, transcript
from transit_site.management.base import LedgerCommand


class RoomCommand(LedgerCommand):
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
            choices=Room.Policy.values,
            default="open",
            help="open (the default): any fleet agent may join; invite: only those whom you add",
        )
        log.add_argument("--after", type=count, metavar="N", help="the posts that follow this number")
        log.add_argument(
            "--limit", type=count, default=limits.PAGE_ENTRIES, metavar="N", help="default 50, at most 200"
        )


def _create(options: Options) -> Report:
    created = rooms.create_room(operator(), options.name, options.policy)
    return Report(created, f"Created {created['room']}.")


def _list(options: Options) -> Report:
    listed = rooms.list_rooms(operator())
    empty = "No rooms yet; make one with `transit room create NAME`."
    return Report(listed, Table(listed["rooms"], ["room", "policy", "members"], empty))


def _add(options: Options) -> Report:
    added = rooms.add_member(options.name, options.address)
    return Report(added, f"{added['address']} is in {added['room']}.")


def _remove(options: Options) -> Report:
    removed = rooms.remove_member(options.name, options.address)
    return Report(removed, f"{removed['address']} is not in {removed['room']}.")


def _log(options: Options) -> Report:
    limit = min(options.limit or limits.PAGE_ENTRIES_MAX, limits.PAGE_ENTRIES_MAX)
    log = rooms.read_room(operator(), options.name, options.after, limit)
    return Report(log, f"Members: {', '.join(log['members']) or 'none'}\n", transcript(log["messages"]) or "No posts.")


def _delete(options: Options) -> Report:
    deleted = rooms.delete_room(options.name)
    return Report(deleted, f"Deleted {deleted['room']}.")
