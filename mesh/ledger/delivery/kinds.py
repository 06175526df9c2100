"""How each kind of message behaves. A rule reads a column of this table, and does not name a kind.

A new kind of notice needs its member of `Message.Kind`, a row here, and the code that files it.
"""

from dataclasses import dataclass

from mesh.models import Message


@dataclass(frozen=True, slots=True, kw_only=True)
class Behaviour:
    """One row of the table. The defaults are those of a notice, which is injected once and is then closed."""

    # It stays open after its injection, until a recipient reads it and then replies or marks it handled.
    must_be_settled: bool = False
    # It is injected again for as long as it stays open.
    is_reminded: bool = False
    # Its sender gets an `undeliverable` notice when it is dead.
    tells_sender_when_dead: bool = False
    # It takes a number in its room, and goes to the members who asked to be notified. Any other kind that is
    # addressed to a room goes to every member.
    is_post: bool = False
    # When many of one room wait for an agent, one backlog notice is pushed in their place.
    joins_backlog: bool = False
    # Its injection closes the deliveries that it was pushed in place of.
    closes_backlog: bool = False
    # It never starts a turn, and is shown with the next one.
    is_quiet: bool = False


BEHAVIOURS: dict[str, Behaviour] = {
    Message.Kind.DM: Behaviour(tells_sender_when_dead=True),
    Message.Kind.ROOM: Behaviour(is_post=True, joins_backlog=True),
    Message.Kind.CHANNEL: Behaviour(must_be_settled=True, is_reminded=True),
    Message.Kind.UNDELIVERABLE: Behaviour(),
    Message.Kind.REQUEUED: Behaviour(),
    Message.Kind.ROOM_BACKLOG: Behaviour(closes_backlog=True),
    Message.Kind.ROOM_ADDED: Behaviour(is_quiet=True),
    Message.Kind.REQUEST_STALLED: Behaviour(),
    Message.Kind.REQUEST_REMINDER: Behaviour(),
    Message.Kind.REQUEST_CANCELLED: Behaviour(),
    Message.Kind.EDIT_OVERLAP: Behaviour(is_quiet=True),
    Message.Kind.CONTACT_REQUESTED: Behaviour(),
    Message.Kind.CONTACT_ACCEPTED: Behaviour(),
}

# Queries filter by these.
MUST_BE_SETTLED = [kind for kind, behaviour in BEHAVIOURS.items() if behaviour.must_be_settled]
JOINS_BACKLOG = [kind for kind, behaviour in BEHAVIOURS.items() if behaviour.joins_backlog]


def of(message: Message) -> Behaviour:
    return BEHAVIOURS[message.kind]
