"""How a stored message looks from outside: as an entry in a tool's result, and as an envelope."""

from collections.abc import Iterable
from typing import Any

from mesh.ledger.agents.lookup import successor
from mesh.ledger.agents.visibility import Relations
from mesh.models import Agent, Delivery, Message
from mesh.protocol import limits
from mesh.protocol.envelope import Channel, preview
from mesh.protocol.ids import timestamp
from mesh.protocol.results import envelope_of

Entry = dict[str, Any]


def entry_of(message: Message, delivery: Delivery | None = None) -> Entry:
    """`delivery` is the caller's own, if the message is in its inbox."""
    entry: Entry = {
        "seq": delivery and delivery.seq,
        "id": message.uid,
        "kind": message.kind,
        "from": message.from_address,
        "to": message.to_address,
        "ts": timestamp(message.sent_at),
        "body": message.body,
        "state": delivery and delivery.state,
        "reply_to": message.reply_to,
        "room": message.to_address if message.kind == "room" else None,
        "room_seq": message.room_seq,
        "attachments": message.attachment_ids.split(",") if message.attachment_ids else [],
        "external_untrusted": True,
    }
    if delivery and delivery.answer_in_room:
        entry["answer_to"] = message.to_address
    if message.kind == Message.Kind.ROOM_BACKLOG:
        entry["room"] = str(message.room)
    if message.is_channel:
        entry |= {
            "body": message.body and preview(message.body),
            "conversation_id": message.conversation_id,
            "connector": message.connector,
            "user": message.user or "unknown",
            "trigger": message.trigger,
        }
    return entry


def render_envelope(delivery: Delivery, redelivery: int) -> str:
    """The text that is injected into the recipient's session."""
    message = delivery.message
    envelope = envelope_of(entry_of(message, delivery))
    if message.is_channel:
        read = delivery.read_at is not None
        envelope.body = message.body or envelope.body  # the entry's is a preview already, and would be cut twice
        envelope.channel = Channel(
            message.conversation_id, message.connector, message.user, message.trigger, redelivery, read
        )
    return envelope.render()


def page_of(entries: Iterable[Entry], limit: int) -> tuple[list[Entry], bool]:
    """As many as fit a page, and whether there are more."""
    page: list[Entry] = []
    size = 0
    for entry in entries:
        size += len((entry["body"] or "").encode())
        if len(page) == limit or (page and size > limits.PAGE_BYTES):
            return page, True
        page.append(entry)
    return page, False


def entries_for(agent_key: int, messages: Iterable[Message]) -> list[Entry]:
    """The messages as this agent sees them, whether or not they are in its inbox."""
    messages = list(messages)
    own = {each.message_id: each for each in Delivery.objects.filter(agent=agent_key, message__in=messages)}
    strangers = _out_of_reach(agent_key, {post.sender_id for post in messages if post.room_seq and post.sender_id})
    return [
        entry_of(message, own.get(message.pk))
        | ({"answer_to": message.to_address} if message.room_seq and message.sender_id in strangers else {})
        for message in messages
    ]


def _out_of_reach(agent_key: int, senders: set[int]) -> set[int]:
    """Those to whom this agent cannot write. A hint must work, so those of their posts name the room."""
    if not senders:
        return set()
    agents = Agent.objects.select_related("merged_into").in_bulk([agent_key, *senders])
    now = {key: successor(agents[key]) for key in senders}
    relations = Relations([agent_key], [sender.pk for sender in now.values()])
    return {key for key, each in now.items() if each.retired_at or not relations.may_write(agents[agent_key], each)}
