"""Finds where each send of a batch goes, and checks that its sender may write there."""

import contextlib

from mesh.ledger.agents.lookup import agents_at, no_route, resolve
from mesh.ledger.agents.visibility import Right, may, require_permission
from mesh.ledger.db import row_cache
from mesh.ledger.delivery.routes import Routes
from mesh.ledger.membership.blocks import has_blocked
from mesh.models import Agent, Room
from mesh.protocol import guards
from mesh.protocol.addresses import Address, parse_address
from mesh.protocol.errors import TransitError

# A send names an address, unless a daemon has already resolved it to one of its own agents.
Target = Address | Agent


class Recipients:
    """Resolves the targets of a batch of sends, which it reads together."""

    def __init__(self, wanted: list[tuple[Agent, Target]]) -> None:
        addresses = [target for _, target in wanted if isinstance(target, Address)]
        self._agents = agents_at({str(address) for address in addresses if address.host})
        room_names = {address.name for address in addresses if address.is_room}
        self._rooms = {room.name: room for room in row_cache.fetch(Room, "name", room_names, deleted_at=None)}
        self._by_bare_name: dict[tuple[int, Address], Agent | None] = {}

        self.resolved: list[tuple[Agent, Agent | Room]] = []
        for sender, target in wanted:
            with contextlib.suppress(TransitError):  # `find` raises it again, for that send alone.
                if found := self.look_up(sender, target):
                    self.resolved.append((sender, found))
        self.routes = Routes([sender for sender, _ in wanted], [found for _, found in self.resolved])

    def find(self, sender: Agent, target: Target, judged: bool = False) -> Agent | Room:
        """Gives the agent or room that the send goes to, or raises why the sender may not write there.

        `judged` says that a daemon has already allowed this send to one of its own agents.
        """
        if isinstance(target, Address) and target.is_room:
            return self._find_room(sender, target)
        found = self.look_up(sender, target)
        if isinstance(found, Agent):
            if (judged and isinstance(target, Agent)) or self.routes.relations.may_write(sender, found):
                return found
        elif isinstance(target, Address) and may(sender, Right.SEE_ADDRESSES):
            raise no_route(sender, target)
        if has_blocked(sender, parse_address(str(target))):
            raise guards.blocked_by_caller(str(target))
        raise guards.contact_required(str(target))

    def is_same(self, sender: Agent, typed: Address, recorded: str) -> bool:
        """Says whether a retry goes where the first try went, however it is spelt now."""
        if recorded == str(typed) or (typed.is_bare and recorded.startswith(f"{typed}@")):
            return True
        found = self.look_up(sender, typed)
        return isinstance(found, Agent) and found == resolve(sender, parse_address(recorded))

    def _find_room(self, sender: Agent, address: Address) -> Room:
        require_permission(sender, "rooms")
        room = self._rooms.get(address.name)
        if not room and may(sender, Right.SEE_ROOMS):
            raise no_route(sender, address)
        if not room or not (may(sender, Right.USE_ANY_ROOM) or self.routes.is_member(sender, room)):
            raise not_member(str(address))
        return room

    def look_up(self, sender: Agent, target: Target) -> Agent | Room | None:
        if isinstance(target, Agent):
            return target
        if target.is_room:
            return self._rooms.get(target.name)
        if not target.is_bare:
            return self._agents.get(str(target))
        if (sender.pk, target) not in self._by_bare_name:
            self._by_bare_name[sender.pk, target] = resolve(sender, target)
        return self._by_bare_name[sender.pk, target]


def not_member(room: str) -> TransitError:
    return TransitError("not_member", f"You are not in {room}; call join_room first.")
