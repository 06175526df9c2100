"""Who gets a message: its target, whether the sender may write there, and a room's members."""

from collections import defaultdict
from datetime import timedelta
from typing import Any

from mesh.ledger.agents.lookup import agents_at, no_route, resolve
from mesh.ledger.agents.visibility import Relations, require_permission
from mesh.ledger.db import fast_sql, row_cache
from mesh.ledger.delivery.filing import Filing
from mesh.models import Agent, Membership, Message, Room
from mesh.protocol import guards, limits
from mesh.protocol.addresses import Address, mentions, parse_address
from mesh.protocol.errors import TransitError

Target = Address | Agent


class Recipients:
    """The targets of a batch of sends, read together."""

    def __init__(self, wanted: list[tuple[Agent, Target]]) -> None:
        addresses = [target for _, target in wanted if isinstance(target, Address)]
        self._agents = agents_at({str(address) for address in addresses if address.host})
        named_rooms = {address.name for address in addresses if address.is_room}
        self._rooms = {room.name: room for room in row_cache.fetch(Room, "name", named_rooms, deleted_at=None)}
        self._members = _members_of([room.pk for room in self._rooms.values()])
        self._bare: dict[tuple[int, Address], Agent | None] = {}
        self._posted_to: set[Room] = set()

        self.routes: list[tuple[Agent, Agent | Room]] = []
        for sender, target in wanted:
            try:
                if found := self._look_up(sender, target):
                    self.routes.append((sender, found))
            except TransitError:
                pass  # `find` raises it again, for that send alone
        recipients = [found.id for _, found in self.routes if isinstance(found, Agent)]
        recipients += [key for members in self._members.values() for key in members]
        self._relations = Relations([sender.id for sender, _ in wanted], recipients)

    def find(self, sender: Agent, target: Target, judged: bool = False) -> Agent | Room:
        """Where the send goes, if the sender may write there."""
        if isinstance(target, Agent):
            return self._check_direct(sender, target, target.address, judged)
        found = self._look_up(sender, target)
        if target.is_room:
            require_permission(sender, "rooms")
        if not found and not sender.is_guest:
            raise no_route(sender, target)
        if not target.is_room:
            assert not isinstance(found, Room)
            return self._check_direct(sender, found, str(target), judged=False)
        if not found or not (sender.is_operator or sender.pk in self._members[found.pk]):
            raise not_member(str(target))
        return found

    def same(self, sender: Agent, typed: Address, recorded: str) -> bool:
        """Whether a retry goes where the first try went, however it is spelt now."""
        if recorded == str(typed) or (typed.is_bare and recorded.startswith(f"{typed}@")):
            return True
        found = self._look_up(sender, typed)
        return isinstance(found, Agent) and found == resolve(sender, parse_address(recorded))

    def file(self, filing: Filing, message: Message, sender: Agent, target: Agent | Room) -> None:
        message.to_address = target.address
        if isinstance(target, Agent):
            filing.add(message, [target])
            return
        target.last_seq += 1
        message.room, message.room_seq = target, target.last_seq
        self._posted_to.add(target)
        hearers = self._hearers(message, sender, target, filing)
        for delivery, hearer in zip(filing.add(message, hearers), hearers, strict=True):
            delivery.answer_in_room = not self._relations.may_write(hearer, sender)

    def save(self) -> None:
        fast_sql.update(self._posted_to, "last_seq")

    def _look_up(self, sender: Agent, target: Target) -> Agent | Room | None:
        if isinstance(target, Agent):
            return target
        if target.is_room:
            return self._rooms.get(target.name)
        if not target.is_bare:
            return self._agents.get(str(target))
        if (sender.pk, target) not in self._bare:
            self._bare[sender.pk, target] = resolve(sender, target)
        return self._bare[sender.pk, target]

    def _check_direct(self, sender: Agent, recipient: Agent | None, typed: str, judged: bool) -> Agent:
        if not recipient or not (judged or self._relations.may_write(sender, recipient)):
            raise guards.contact_required(typed)
        return recipient

    def _hearers(self, post: Message, sender: Agent, room: Room, filing: Filing) -> list[Agent]:
        members = self._members[room.pk].values()
        called_on = _called_on(post) if any(notify == "mentions" for _, notify in members) else set()
        forgotten_before = filing.now - timedelta(seconds=limits.AUTOMATIC_AGENT_ROOM_SECONDS)
        return [
            member
            for member, notify in members
            if member.id != sender.id
            and (notify == "all" or (notify == "mentions" and called_on & {member.pk, member.name, member.address}))
            and not (member.named_by == "auto" and member.status == "offline" and member.seen_at < forgotten_before)
            and not self._relations.blocked(sender, member)
        ]


def not_member(room: str) -> TransitError:
    return TransitError("not_member", f"You are not in {room}; call join_room first.")


def _members_of(room_keys: list[int]) -> dict[int, dict[int, tuple[Agent, str]]]:
    memberships = row_cache.fetch(Membership, "room_id", room_keys)
    agents = {agent.id: agent for agent in row_cache.fetch(Agent, "id", {each.agent_id for each in memberships})}
    members: dict[int, dict[int, tuple[Agent, str]]] = defaultdict(dict)
    for each in memberships:
        members[each.room_id][each.agent_id] = (agents[each.agent_id], each.notify)
    return members


def _called_on(post: Message) -> set[Any]:
    """The names that a post mentions, and the key of the agent that it answers."""
    answered = fast_sql.values_list(Message, ("sender_id",), uid=[post.reply_to] if post.reply_to else [])
    return mentions(post.body or "") | {message.sender_id for message in answered}
