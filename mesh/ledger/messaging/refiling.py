"""Files a stored message that is in no current inbox, as a send of it would be filed now."""

from typing import NamedTuple

from mesh.ledger.agents.lookup import agents_at, successor
from mesh.ledger.agents.visibility import Relations
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import kinds, lifecycle, placing, requests
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.routes import Routes
from mesh.ledger.messaging.attachments import access
from mesh.ledger.messaging.loop_guard import LoopGuard
from mesh.ledger.messaging.recipients import Recipients
from mesh.models import Agent, Delivery, Message, Room
from mesh.protocol.addresses import parse_address
from mesh.protocol.errors import TransitError


class Destination(NamedTuple):
    target: Agent | Room
    routes: Routes


@atomic
def refile(delivery: Delivery) -> list[Delivery]:
    """Gives the message of a delivery that has no agent, or a retired one, to whoever has its address now.

    It returns the deliveries that take this one's place. If a send would be turned down, it raises that error
    and changes nothing. The delivery may be open or dead.
    """
    message = delivery.message
    target, routes = destination_of(delivery)
    filing = Filing(routes)
    if message.sender and not message.room_seq:  # A post that its room has numbered stays as it is.
        sender = successor(message.sender)
        loop_guard = LoopGuard([(sender, target)], filing.now)
        message.chat_id = loop_guard.record(sender, target, message.body or "").key
        loop_guard.save()
        if isinstance(target, Agent):
            replied_to = Message.objects.filter(uid=message.reply_to or "").first()
            placing.place_direct(message, sender, target, replied_to, written_in=None)
        message.save(update_fields=["chat", "aside_in"])
        name_sender_afresh(message)
        if message.attachment_ids:
            access.link([message])
    made = filing.file(message, target)
    filing.save()
    if message.kind == Message.Kind.DM and isinstance(target, Agent):
        requests.note_filed([(message, target)])

    if delivery.agent:
        return made
    if not made:  # The post is in its room, where nobody is to be notified of it.
        lifecycle.mark_posted(delivery)
        return [delivery]
    delivery.timeline.update(delivery=made[0])
    Delivery.objects.filter(pk=delivery.pk).delete()
    return made


def destination_of(delivery: Delivery) -> Destination:
    """Says where `refile` would put the message, or raises why it cannot. It changes nothing."""
    message = delivery.message
    # A take-over leaves closed deliveries behind, but they belong to the agent that carries on.
    heir = successor(delivery.agent) if delivery.agent else None
    address = heir.address if heir else message.to_address
    if message.sender:
        destination = _judge_send(message, successor(message.sender), address, heir)
    elif message.is_channel:
        destination = _judge_event(message, address)
    elif heir and not heir.retired_at:
        destination = Destination(heir, Routes())
    else:
        raise TransitError("conflict", f"{message} is a notice for an agent that has gone; dismiss it.")
    if _has_arrived(message, destination.target):
        raise TransitError("conflict", f"{message} has been filed again already; see `transit delivery show`.")
    return destination


def check_reaches(message: Message, recipient: Agent) -> None:
    """Raises unless a send of this message would reach the agent now. A post needs no contact within its room."""
    if not message.sender:
        return
    sender = successor(message.sender)
    relations = Relations.between(sender, recipient)
    if message.room_seq and recipient.memberships.filter(room=message.room_id).exists():
        is_allowed = not relations.blocked(sender, recipient)
    else:
        is_allowed = relations.may_write(sender, recipient)
    if not is_allowed:
        problem = f"{sender} may not write to {recipient}; lift the block, or make them contacts first."
        raise TransitError("contact_required", problem)


def name_sender_afresh(message: Message) -> None:
    """Makes the reply hint lead to the sender, whose former name another agent may have taken."""
    if message.sender and not message.room_seq:
        message.from_address = successor(message.sender).address
        message.save(update_fields=["from_address"])


def _judge_send(message: Message, sender: Agent, address: str, heir: Agent | None) -> Destination:
    if sender.retired_at and (not sender.host or sender.host.revoked_at):
        raise TransitError("conflict", f"The sender of {message} has been revoked; dismiss it.")
    wanted = parse_address(address)
    recipients = Recipients([(sender, wanted)])
    holder = agents_at([address]).get(address) if heir else None
    if holder:
        check_reaches(message, holder)
    target = holder or recipients.find(sender, wanted)
    # A send that was turned down has not had its attachments checked, and they may be another agent's.
    if message.attachment_ids and not message.attachments.exists():
        access.check_sendable(sender, message.attachment_ids.split(","))
    return Destination(target, recipients.routes)


def _judge_event(event: Message, address: str) -> Destination:
    """An integration's event needs no right to its target. If nobody has the address, it goes where new events do."""
    target: Agent | Room | None
    if address.startswith("#"):
        target = Room.objects.current().filter(name=address[1:]).first()
    else:
        target = agents_at([address]).get(address)
    if not target and event.integration and not event.to_address.startswith("#"):
        target = event.integration.target
    if not target:
        raise TransitError("no_route", f"There is no {address}; create it, or give the integration another target.")
    if isinstance(target, Room) and not target.memberships.exists():
        raise TransitError("conflict", f"{target} has no members; add one first.")
    return Destination(target, Routes(targets=[target]))


def _has_arrived(message: Message, target: Agent | Room) -> bool:
    in_inboxes = message.deliveries.exclude(agent=None)
    if isinstance(target, Room):
        return bool(message.room_seq) or in_inboxes.exclude(state=Delivery.State.DEAD).exists()
    if in_inboxes.filter(agent=target).exists():
        return True
    if kinds.of(message).is_post and message.sender and successor(message.sender) == target:
        return True
    return not message.to_address.startswith("#") and in_inboxes.exclude(state=Delivery.State.DEAD).exists()
