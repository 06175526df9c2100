"""Creates, joins, reads and deletes rooms. Posting is in `sending`."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Count, Exists, OuterRef, QuerySet
from django.utils import timezone

from mesh.ledger.agents.callers import tool_handler
from mesh.ledger.agents.lookup import find_agent, find_room, no_route, resolve, unknown_room
from mesh.ledger.agents.visibility import Exposure, Right, across_a_block, exposes, may
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.notices import Words
from mesh.ledger.delivery.rendering import entries_for, page_of
from mesh.ledger.membership.blocks import has_blocked
from mesh.ledger.messaging.recipients import not_member
from mesh.models import Agent, Delivery, Membership, Message, Room
from mesh.protocol import guards, limits
from mesh.protocol.addresses import parse_address, parse_name, parse_room
from mesh.protocol.errors import TransitError, invalid


@tool_handler
def list_rooms(agent: Agent) -> dict[str, Any]:
    members = dict(Membership.objects.values_list("room").annotate(Count("pk")))
    joined = set(Membership.objects.filter(agent=agent.pk).values_list("room", flat=True))
    return {
        "rooms": [
            {
                "room": room.address,
                "policy": room.policy,
                "members": members.get(room.pk, 0),
                "joined": room.pk in joined,
            }
            for room in Room.objects.current().order_by("name")
            if room.pk in joined or may(agent, Right.SEE_ROOMS)
        ]
    }


@tool_handler
@atomic
def create_room(agent: Agent, name: str, policy: str = "open", members: Sequence[str] = ()) -> dict[str, Any]:
    name = parse_name(parse_room(name))
    if Room.objects.current().filter(name=name).exists():
        raise TransitError("name_taken", f"The room #{name} exists; join it, or choose another name.")
    added = _first_members(agent, members)
    room = Room.objects.create(name=name, policy=policy)
    if not may(agent, Right.USE_ANY_ROOM):
        Membership.objects.create(room=room, agent=agent)
    Membership.objects.bulk_create(Membership(room=room, agent=member) for member in added)
    filing = Filing()
    body = Words.ADDED_TO_ROOM.fill(agent=agent, room=room)
    for member in added:
        filing.file_notice(Message.Kind.ROOM_ADDED, member, body, about=agent, room=room)
    filing.save()
    return {"room": room.address}


@tool_handler
@atomic
def join_room(agent: Agent, room: str, notify: str | None = None) -> dict[str, Any]:
    found = _joinable_room(agent, room)
    membership = found.memberships.filter(agent=agent).first() or Membership(room=found, agent=agent)
    if not membership.pk and found.policy == Room.Policy.INVITE and not may(agent, Right.USE_ANY_ROOM):
        raise TransitError("forbidden", f"{found} is by invitation; ask the operator to add you.")
    membership.notify = notify or membership.notify
    membership.save()
    return {"room": found.address, "notify": membership.notify}


@tool_handler
@atomic
def leave_room(agent: Agent, room: str) -> dict[str, Any]:
    name = find_room(room).name if may(agent, Right.SEE_ROOMS) else parse_room(room)
    agent.memberships.filter(room__name=name).delete()
    return {"room": f"#{name}"}


@tool_handler
def read_room(agent: Agent, room: str, after: int | None = None, limit: int = limits.PAGE_ENTRIES) -> dict[str, Any]:
    """Reads a room. Whoever is no longer in it can still read the posts that a backlog notice has told it to."""
    name = parse_room(room)
    found = Room.objects.current().filter(name=name).first()
    members = sorted(found.memberships.values_list("agent__address", flat=True)) if found else []
    if found and (may(agent, Right.USE_ANY_ROOM) or agent.address in members):
        posts = found.messages.all()
    elif notice := _last_backlog_notice(agent, name):
        members = []
        posts = _posts_behind(notice, agent)
    elif not found and may(agent, Right.SEE_ROOMS):
        raise unknown_room(name)
    else:
        raise not_member(f"#{name}")
    posts = posts.filter(room_seq__gt=after or 0).exclude(sender__in=across_a_block(agent))
    newest_first = after is None
    wanted = posts.order_by("-room_seq" if newest_first else "room_seq")[: limit + 1]
    page, more = page_of(entries_for(agent.pk, wanted), limit)
    return {"room": f"#{name}", "members": members, "messages": page[::-1] if newest_first else page, "more": more}


@atomic
def add_member(room: str, address: str) -> dict[str, Any]:
    found = find_room(room)
    agent = find_agent(address)
    Membership.objects.get_or_create(room=found, agent=agent)
    return {"room": found.address, "address": agent.address}


@atomic
def remove_member(room: str, address: str) -> dict[str, Any]:
    found = find_room(room)
    agent = find_agent(address)
    found.memberships.filter(agent=agent).delete()
    return {"room": found.address, "address": agent.address}


@atomic
def delete_room(room: str) -> dict[str, Any]:
    """Deletes a room and frees its name. Its posts stay in the ledger, and in the inboxes that they reached."""
    found = find_room(room)
    if integration := found.integrations.current().first():
        raise TransitError("conflict", f"The integration {integration} delivers to {found}; retarget or remove it.")
    found.memberships.all().delete()
    found.deleted_at = timezone.now()
    found.save(update_fields=["deleted_at"])
    return {"room": found.address}


def _first_members(creator: Agent, addresses: Sequence[str]) -> list[Agent]:
    """Finds the agents to add to a new room besides its creator, or raises why one of them cannot be."""
    if len(addresses) > limits.MEMBERS_OF_A_NEW_ROOM:
        raise invalid(f"members takes at most {limits.MEMBERS_OF_A_NEW_ROOM} addresses; let the others join.")
    blocked = across_a_block(creator)
    members = []
    for address in map(parse_address, addresses):
        if address.is_room:
            raise invalid(f"{address} is a room; give the addresses of agents as members.")
        if not (member := resolve(creator, address)):
            raise no_route(creator, address)
        if member == creator or member in members:
            continue
        if member.pk in blocked and has_blocked(creator, address):
            raise guards.blocked_by_caller(str(address))
        if member.pk in blocked:
            raise TransitError("contact_required", f"You may not write to {address}; leave it out of members.")
        if not exposes(member, Exposure.TO_FLEET):
            raise TransitError(
                "forbidden", f"{address} is no fleet agent; leave it out, and ask the operator to add it."
            )
        members.append(member)
    return members


def _joinable_room(agent: Agent, typed: str) -> Room:
    """Finds a room for `join_room`. An agent that may join none can still change how its own rooms notify it."""
    if may(agent, Right.JOIN_OPEN_ROOMS):
        return find_room(typed)
    name = parse_room(typed)
    if room := Room.objects.current().filter(name=name, memberships__agent=agent).first():
        return room
    raise TransitError("forbidden", f"A guest cannot join #{name} by itself; ask the operator to add you.")


def _last_backlog_notice(agent: Agent, room_name: str) -> Delivery | None:
    rooms = Room.objects.filter(name=room_name)
    notices = Message.objects.filter(room__in=rooms, room_seq=None, kind=Message.Kind.ROOM_BACKLOG)
    return Delivery.objects.received_by(agent).filter(message__in=notices).order_by("pk").last()


def _posts_behind(notice: Delivery, agent: Agent) -> QuerySet[Message]:
    """Gives the posts of the notice's room that entered the agent's inbox before it, and were never pushed."""
    unpushed = Delivery.objects.received_by(agent).filter(message=OuterRef("pk"), pk__lt=notice.pk, injections=0)
    return Message.objects.filter(Exists(unpushed.exclude(state=Delivery.State.DEAD)), room=notice.message.room_id)
