"""Shows a stored message as an entry in a tool's result, or as an envelope."""

from collections.abc import Iterable
from typing import Any

from django.db.models import F

from mesh.ledger.agents.lookup import successor
from mesh.ledger.agents.visibility import Relations
from mesh.ledger.delivery import kinds
from mesh.models import Agent, Delivery, Message, OutboundPost
from mesh.protocol import limits
from mesh.protocol.envelope import Channel, preview
from mesh.protocol.ids import timestamp
from mesh.protocol.results import envelope_of, new_entry

Entry = dict[str, Any]


def entry_of(message: Message, delivery: Delivery | None = None) -> Entry:
    """Makes the message's entry. `delivery` is the caller's own, if the message is in its inbox."""
    return _entry_without_files(message, delivery) | {"files": _files_of(message)}


def entry_of_post(post: OutboundPost) -> Entry:
    """Shows a reply or a progress note like a message, under the id of its channel delivery."""
    asked = post.message
    assert asked and post.agent
    return entry_of(asked) | {
        "kind": post.kind,
        "from": post.agent.address,
        "to": asked.from_address,
        "ts": timestamp(post.created_at),
        "body": post.text,
        "reply_to": asked.uid,
        "attachments": [],
        "files": [],
        "post": post.outcome,
    }


def _files_of(message: Message) -> list[dict[str, Any]]:
    """Describes the attachments that have not been erased. A message without any costs no statement."""
    if not message.attachment_ids:
        return []
    # The ids of a message that was refused may be anybody's, and only those that were checked are linked to it.
    linked = message.attachments.filter(erased_at=None).values("filename", "size", attachment_id=F("uid"))
    by_id = {file["attachment_id"]: dict(file) for file in linked}
    return [by_id[uid] for uid in message.attachment_ids.split(",") if uid in by_id]


def _entry_without_files(message: Message, delivery: Delivery | None) -> Entry:
    entry = new_entry(
        seq=delivery.seq if delivery else None,
        id=message.uid,
        kind=message.kind,
        sender=message.from_address,
        to=message.to_address,
        ts=timestamp(message.sent_at),
        body=message.body,
        state=delivery.state if delivery else None,
        reply_to=message.reply_to,
        reply_by=timestamp(message.reply_by) if message.reply_by else None,
        final=message.final,
        room=_room_of(message),
        room_seq=message.room_seq,
        attachments=message.attachment_ids.split(",") if message.attachment_ids else [],
    )
    if message.reason:
        entry["reason"] = message.reason
    if delivery and delivery.answer_in_room:
        entry["answer_to"] = message.to_address
    if message.is_channel:
        entry |= {
            "body": preview(message.body) if message.body else message.body,
            "conversation_id": message.conversation_id,
            "connector": message.connector,
            "user": message.user or "unknown",
            "trigger": message.trigger,
        }
    return entry


def render_envelope(delivery: Delivery, redelivery: int) -> str:
    """Gives the text that is injected into the recipient's session."""
    message = delivery.message
    envelope = envelope_of(_entry_without_files(message, delivery))
    if message.is_channel:
        read = delivery.read_at is not None
        # The entry's body is a preview already, and would be cut twice.
        envelope.body = message.body or envelope.body
        envelope.channel = Channel(
            message.conversation_id, message.connector, message.user, message.trigger, redelivery, read
        )
    return envelope.render()


def page_of(entries: Iterable[Entry], limit: int) -> tuple[list[Entry], bool]:
    """Gives as many entries as fit a page, and whether there are more."""
    page: list[Entry] = []
    size = 0
    for entry in entries:
        size += len((entry["body"] or "").encode()) + sum(len(file["filename"].encode()) for file in entry["files"])
        if len(page) == limit or (page and size > limits.PAGE_BYTES):
            return page, True
        page.append(entry)
    return page, False


def entries_for(agent_pk: int, messages: Iterable[Message]) -> list[Entry]:
    """Gives the messages as this agent sees them, whether or not they are in its inbox."""
    messages = list(messages)
    own = {each.message_id: each for each in Delivery.objects.filter(agent=agent_pk, message__in=messages)}
    strangers = _out_of_reach(agent_pk, {post.sender_id for post in messages if post.room_seq and post.sender_id})
    return [
        entry_of(message, own.get(message.pk))
        | ({"answer_to": message.to_address} if message.room_seq and message.sender_id in strangers else {})
        for message in messages
    ]


def _room_of(message: Message) -> str | None:
    if kinds.of(message).is_post:  # One that was never delivered has the address, but no room.
        return message.to_address
    return message.room.address if message.room_id and message.room else None


def _out_of_reach(agent_pk: int, sender_pks: set[int]) -> set[int]:
    """Gives the senders to whom this agent cannot write. The reply hint of their posts names the room instead."""
    if not sender_pks:
        return set()
    agents = Agent.objects.select_related("merged_into").in_bulk([agent_pk, *sender_pks])
    senders = {pk: successor(agents[pk]) for pk in sender_pks}
    relations = Relations([agent_pk], [sender.pk for sender in senders.values()])
    return {pk for pk, each in senders.items() if each.retired_at or not relations.may_write(agents[agent_pk], each)}
