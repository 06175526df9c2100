"""A chat's key names its room or its two agents, so a chat can be found before it has a row."""

import re

from mesh.models import Agent, Room

_ROOM = re.compile(r"room-([0-9]{1,15})")
_PAIR = re.compile(r"pair-([0-9]{1,15})-([0-9]{1,15})")


def chat_pk(sender: Agent, target: Agent | Room) -> str:
    if isinstance(target, Room):
        return f"room-{target.pk}"
    return f"pair-{min(sender.id, target.id)}-{max(sender.id, target.id)}"


def room_in(key: str) -> int | None:
    """Gives the pk of the chat's room, if it is a room's."""
    return int(found[1]) if (found := _ROOM.fullmatch(key)) else None


def pair_in(key: str) -> list[int]:
    """Gives the pks of the chat's two agents, or none if it is no pair's."""
    return [int(pk) for pk in found.groups()] if (found := _PAIR.fullmatch(key)) else []
