"""Decides in which chats the operator finds a message, where its sender and recipient do not say it all.

An aside is a direct message to or from the operator that was said in a room's chat or another pair's. It shows there,
and in the operator's own chat with that agent. None of this changes who gets a message.
"""

from datetime import datetime
from typing import Any

from mesh.ledger.agents.lookup import operator
from mesh.ledger.delivery.chat_keys import pair_in, room_in
from mesh.models import Agent, Chat, Message
from mesh.protocol.addresses import OPERATOR


def place_direct(message: Message, sender: Agent, recipient: Agent, replied_to: Any, written_in: str | None) -> None:
    """Makes a direct message an aside where its answered message is, or else where the operator wrote it."""
    if OPERATOR not in (sender.address, recipient.address):
        return
    agent = recipient if sender.address == OPERATOR else sender
    if replied_to:
        place = replied_to.aside_in_id or replied_to.chat_id
    elif agent == sender:
        place = _pair_that_awaits_an_answer(message)
    else:
        place = written_in
    if place and place != message.chat_id and _concerns(place, agent):
        message.aside_in_id = place


def place_notice(notice: Message, now: datetime) -> None:
    """Puts what reaches the operator from no agent beside the message that it is about, or else among the notices."""
    about = Message.objects.filter(uid=notice.reply_to).exclude(chat=None).first() if notice.reply_to else None
    notice.chat_id = about.chat_id if about else Chat.NOTICES
    notice.aside_in_id = about.aside_in_id if about else None
    if not Chat.objects.filter(pk=notice.chat_id).update(last_at=now):
        Chat.objects.create(key=Chat.NOTICES, first=operator(), last_at=now)


def _pair_that_awaits_an_answer(message: Message) -> str | None:
    """Models often leave out `reply_to`, so an agent's next message answers what the operator told it in a pair."""
    said = Message.objects.filter(chat=message.chat_id).order_by("-pk")
    last = said.values_list("from_address", "aside_in", named=True).first()
    is_awaited = last and last.from_address == OPERATOR and pair_in(last.aside_in or "")
    return last.aside_in if last and is_awaited else None


def _concerns(chat: str, agent: Agent) -> bool:
    return bool(room_in(chat)) or agent.id in pair_in(chat)
