"""Gathers messages for the operator to read: the history of a chat, or the thread around one message."""

import re
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from django.db.models import OuterRef, Q, QuerySet, Subquery

from mesh.ledger.agents.callers import OPERATOR_CALLER
from mesh.ledger.agents.lookup import operator
from mesh.ledger.db.transactions import atomic
from mesh.ledger.messaging import inbox, sending
from mesh.ledger.messaging.loop_guard import chat_pk
from mesh.ledger.operator.alerts import unread_by_operator
from mesh.models import Agent, Chat, Delivery, Message, Room
from mesh.protocol.addresses import OPERATOR
from mesh.protocol.ids import new_key

PAGE = 50
_CHAT_PK = re.compile(r"room-([0-9]{1,15})|pair-([0-9]{1,15})-([0-9]{1,15})")
_NEARBY = 2000  # No index holds a channel's conversation, so it is looked for this many messages either way.

# UNION drops repeats, so answers that run in a circle end, and LIMIT stops a long thread early.
_ANSWERED = """
WITH RECURSIVE up(id, reply_to) AS (
    SELECT id, reply_to FROM mesh_message WHERE uid = %s
    UNION SELECT m.id, m.reply_to FROM up JOIN mesh_message m ON m.uid = up.reply_to
) SELECT id FROM up LIMIT 20
"""
_ANSWERS = """
WITH RECURSIVE down(id, uid) AS (
    SELECT id, uid FROM mesh_message WHERE uid = %s
    UNION SELECT m.id, m.uid FROM down JOIN mesh_message m ON m.reply_to = down.uid
) SELECT id FROM down LIMIT 30
"""


class Said(NamedTuple):
    message: Message
    states: dict[str, int]  # This counts its deliveries in each state.
    delivery: int | None  # This is the pk of its first delivery.


class History(NamedTuple):
    said: list[Said]  # The oldest comes first.
    before: int | None  # This is the cursor of the earlier ones, if there are any.


def chat_with(agent_or_room: Agent | Room) -> str:
    """Gives the pk of the operator's chat with an agent, or of a room's."""
    return chat_pk(operator(), agent_or_room)


def find_chat(pk: str) -> Chat | None:
    """Finds a chat. One in which nothing has been said yet is given unsaved."""
    if stored := Chat.objects.select_related("first", "second", "room").filter(pk=pk).first():
        return stored
    if not (parts := _CHAT_PK.fullmatch(pk)):
        return None
    if parts[1]:
        room = Room.objects.filter(pk=parts[1]).first()
        return Chat(pk=pk, room=room) if room else None
    pair = list(Agent.objects.filter(pk__in=[parts[2], parts[3]]))
    return Chat(pk=pk, first=pair[0], second=pair[1]) if len(pair) == 2 else None


def parties(chat: Chat) -> list[Agent]:
    """Gives the chat's agents, apart from the operator."""
    return [agent for agent in dict.fromkeys([chat.first, chat.second]) if agent and agent.address != OPERATOR]


def history(chat: Chat, before: int | None = None) -> History:
    """Gives a page of a chat, with what each party has exchanged with the operator since that page began."""
    own = _newest(chat.pk, before)
    asides = [m for agent in parties(chat) if (pk := chat_with(agent)) != chat.pk for m in _newest(pk, before)]
    since = own[-1].pk if own else 0
    merged = sorted([*own, *(each for each in asides if each.pk > since)], key=lambda message: message.pk)
    shown = merged[-PAGE:]
    return History(_with_states(shown), shown[0].pk if len(merged) > PAGE else None)


def last_messages(chats: list[Chat]) -> dict[str | None, Message]:
    newest = Message.objects.filter(chat=OuterRef("pk")).order_by("-pk").values("pk")[:1]
    pks = Chat.objects.filter(pk__in=[chat.pk for chat in chats]).values_list(Subquery(newest), flat=True)
    return {message.chat_id: message for message in Message.objects.filter(pk__in=list(pks))}


def thread_of(message: Message) -> list[Said]:
    """Gives what a message answers and what answers it, or a channel message's neighbours in its conversation."""
    if message.is_channel:
        nearby = Message.objects.filter(pk__range=(message.pk - _NEARBY, message.pk + _NEARBY))
        same = nearby.filter(from_address=message.from_address, conversation_id=message.conversation_id)
        pks = sorted(same.values_list("pk", flat=True), key=lambda pk: abs(pk - message.pk))[:PAGE]
    else:
        pks = [
            found.pk for statement in (_ANSWERED, _ANSWERS) for found in Message.objects.raw(statement, [message.uid])
        ]
    answers = Q(reply_to=message.uid) if message.is_channel else Q()
    found = Message.objects.filter(Q(pk__in=pks) | answers).prefetch_related("outbound_posts__agent")
    return _with_states(list(found.order_by("pk")[: 2 * PAGE]))


def unread(chat: Chat) -> QuerySet[Delivery]:
    """Gives what the operator's inbox holds of this chat."""
    return unread_by_operator().filter(message__chat__in=[chat.pk, *map(chat_with, parties(chat))])


@atomic
def mark_read(chat: Chat) -> None:
    reader = operator()
    for uid in list(unread(chat).values_list("message__uid", flat=True)):
        inbox.mark_handled(reader, uid)


def say(to: str, body: str) -> sending.Sent:
    arguments = {"to": to, "message": body, "message_id": new_key(time.time())}
    return sending.send(sending.Outgoing.from_arguments(OPERATOR_CALLER, arguments))


def _newest(pk: str, before: int | None) -> list[Message]:
    earlier = Q(pk__lt=before) if before else Q()
    return list(Message.objects.filter(earlier, chat=pk).order_by("-pk")[: PAGE + 1])


def _with_states(messages: list[Message]) -> list[Said]:
    states: dict[int, Counter[str]] = defaultdict(Counter)
    first: dict[int, int] = {}
    for pk, message, state in Delivery.objects.filter(message__in=messages).values_list("pk", "message", "state"):
        states[message][state] += 1
        first.setdefault(message, pk)
    return [Said(message, dict(states[message.pk]), first.get(message.pk)) for message in messages]
