"""Gathers messages for the operator to read: the history of a chat, or the thread around one message."""

import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import Count, Min, OuterRef, Q, QuerySet, Subquery

from mesh.ledger.agents.callers import OPERATOR_CALLER
from mesh.ledger.agents.lookup import operator, successor
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery.chat_keys import chat_pk, pair_in, room_in
from mesh.ledger.messaging import inbox, sending
from mesh.ledger.messaging.attachments import access, pictures
from mesh.ledger.operator.alerts import unread_by_operator
from mesh.models import Agent, Attachment, Chat, Delivery, Message, Request, Room
from mesh.protocol.addresses import OPERATOR
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_key

PAGE = 50
LONGEST_PAGE = 250  # A page grows to this while its reader is scrolled back.
_LEADING_UP = 10  # A page for one old message starts this many before it.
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


class File(NamedTuple):
    attachment: Attachment
    is_picture: bool


@dataclass(frozen=True)
class Said:
    """A message, with all that is shown around it."""

    message: Message
    states: dict[str, int]  # This counts its deliveries in each state.
    delivery: int | None  # This is the pk of its first delivery.
    is_unread: bool
    request: Request | None
    replied_to: Message | None
    files: list[File]
    answer_to: str | None  # This is where the operator's answer would go.

    @property
    def is_own(self) -> bool:
        return self.message.from_address == OPERATOR

    @property
    def is_notice(self) -> bool:
        return not self.message.sender_id and not self.message.is_channel

    @property
    def awaits_the_operator(self) -> bool:
        """Says whether it is a request that the operator can answer. A late answer still counts."""
        return self.request is not None and self.request.is_unanswered and self.message.to_address == OPERATOR


class History(NamedTuple):
    said: list[Said]  # The oldest comes first.
    before: int | None  # This is the cursor of the earlier ones, if there are any.
    after: int | None  # This is the cursor of the later ones, if there are any.

    @property
    def unread(self) -> list[str]:
        return [each.message.uid for each in self.said if each.is_unread]


def chat_with(agent_or_room: Agent | Room) -> str:
    """Gives the pk of the operator's chat with an agent, or of a room's."""
    return chat_pk(operator(), agent_or_room)


def find_chat(pk: str) -> Chat | None:
    """Finds a chat. One in which nothing has been said yet is given unsaved."""
    if stored := Chat.objects.select_related("first", "second", "room").filter(pk=pk).first():
        return stored
    if room_pk := room_in(pk):
        room = Room.objects.filter(pk=room_pk).first()
        return Chat(pk=pk, room=room) if room else None
    pair = list(Agent.objects.filter(pk__in=pair_in(pk)))
    return Chat(pk=pk, first=pair[0], second=pair[1]) if len(pair) == 2 else None


def parties(chat: Chat) -> list[Agent]:
    """Gives the chat's agents, apart from the operator."""
    return [agent for agent in dict.fromkeys([chat.first, chat.second]) if agent and agent.address != OPERATOR]


def history(chat: Chat, before: int | None = None) -> History:
    """Gives the page of a chat that ends before a message, or its latest."""
    pks = _pks_before(chat, before, PAGE + 1)
    shown = pks[-PAGE:]
    after = before - 1 if before and _pks_after(chat, before - 1, 1) else None
    return History(_said(shown), shown[0] if len(pks) > PAGE else None, after)


def history_after(chat: Chat, after: int, most: int = PAGE) -> History:
    pks = _pks_after(chat, after, most + 1)
    shown = pks[:most]
    before = after + 1 if _pks_before(chat, after + 1, 1) else None
    return History(_said(shown), before, shown[-1] if len(pks) > most else None)


def history_around(chat: Chat, id: str) -> History:
    """Gives a page with this message on it, however old it is. If the chat lacks it, that is the latest."""
    pk = Message.objects.filter(Q(chat=chat.pk) | Q(aside_in=chat.pk), uid=id).values_list("pk", flat=True).first()
    if not pk or len(_pks_after(chat, pk, PAGE)) < PAGE:
        return history(chat)
    return history_after(chat, min(_pks_before(chat, pk, _LEADING_UP), default=pk) - 1)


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
    found = Message.objects.filter(Q(pk__in=pks) | answers).order_by("pk")
    return _said(list(found.values_list("pk", flat=True)[: 2 * PAGE]))


def unread(chat: Chat) -> list[str]:
    """Gives the ids of the operator's open entries in this chat, oldest first."""
    return [uid for uid, places in _unread_with_places() if chat.pk in places]


def chats_with_unread() -> set[str | None]:
    return {place for _, places in _unread_with_places() for place in places}


@atomic
def mark_read(chat: Chat, shown: Collection[str]) -> int:
    """Closes the operator's entries for the messages that were shown, and gives how many those were."""
    reader = operator()
    ids = [id for id in unread(chat) if id in shown]
    for id in ids:
        if id.startswith("dlv_"):  # A channel delivery must be read before it is settled.
            inbox.read_message(reader, id)
        inbox.mark_handled(reader, id)
    return len(ids)


def answer_address(id: str) -> str:
    """Gives where the operator's answer to this message goes."""
    said = _said(list(Message.objects.filter(uid=id).values_list("pk", flat=True)))
    if not (said and said[0].answer_to):
        raise TransitError("conflict", "Nobody is left to answer that message to; write without answering it.")
    return said[0].answer_to


@atomic
def say(to: str, body: str, chat: Chat | None = None, **options: Any) -> sending.Sent:
    """Sends as the operator, from this chat. The options are those of send_message."""
    arguments = {"to": to, "message": body, "message_id": new_key(time.time())} | options
    outgoing = sending.Outgoing.from_arguments(OPERATOR_CALLER, arguments, written_in=chat.pk if chat else None)
    for uid in outgoing.attachments:
        access.complete_attachment(operator(), uid)
    return sending.send(outgoing)


def _unread_with_places() -> list[tuple[str, tuple[str | None, str | None]]]:
    """With a chat among the conditions, the database might walk that chat's whole history, not the open entries."""
    rows = unread_by_operator().order_by("seq").values_list("message__uid", "message__chat", "message__aside_in")
    return [(uid, (chat, aside_in)) for uid, chat, aside_in in rows]


def _sources(chat: Chat) -> list[QuerySet[Message, int]]:
    """Gives a chat's own messages and its asides apart, since each has an index that holds them in order."""
    pks = Message.objects.values_list("pk", flat=True)
    return [pks.filter(chat=chat.pk), pks.filter(aside_in=chat.pk)]


def _pks_before(chat: Chat, before: int | None, most: int) -> list[int]:
    earlier = Q(pk__lt=before) if before else Q()
    return sorted(pk for source in _sources(chat) for pk in source.filter(earlier).order_by("-pk")[:most])[-most:]


def _pks_after(chat: Chat, after: int, most: int) -> list[int]:
    return sorted(pk for source in _sources(chat) for pk in source.filter(pk__gt=after).order_by("pk")[:most])[:most]


def _said(pks: list[int]) -> list[Said]:
    """Reads the messages and what belongs to them, in the same few queries however many they are."""
    messages = Message.objects.filter(pk__in=pks)
    deliveries = Delivery.objects.filter(message__in=pks).order_by("state")
    states: dict[int, dict[str, int]] = defaultdict(dict)
    first: dict[int, int] = {}
    for message, state, count, pk in deliveries.values_list("message", "state").annotate(Count("pk"), Min("pk")):
        states[message][state] = count
        first[message] = min(pk, first.get(message, pk))
    still_unread = set(unread_by_operator().filter(message__in=pks).values_list("message", flat=True))
    requests = {each.message_id: each for each in Request.objects.filter(message__in=pks).select_related("answer")}
    replied_to = {each.uid: each for each in Message.objects.filter(uid__in=messages.values("reply_to"))}
    files: dict[int, list[File]] = defaultdict(list)
    for link in Attachment.messages.through.objects.filter(message__in=pks).select_related("attachment"):
        files[link.message_id].append(File(link.attachment, bool(pictures.media_type(link.attachment))))
    in_chats = [f"{chat}__{party}" for chat in ("chat", "aside_in") for party in ("first", "second", "room")]
    related = messages.select_related("sender__merged_into", *in_chats)
    return [
        Said(
            message=message,
            states=states[message.pk],
            delivery=first.get(message.pk),
            is_unread=message.pk in still_unread,
            request=requests.get(message.pk),
            replied_to=replied_to.get(message.reply_to or ""),
            files=sorted(files[message.pk], key=lambda file: file.attachment.pk),
            answer_to=_answer_to(message),
        )
        for message in related.prefetch_related("outbound_posts__agent").order_by("pk")
    ]


def _answer_to(message: Message) -> str | None:
    """A post is answered in its room, and a direct message to its sender, or the operator's own to its recipient."""
    if not (message.sender and message.chat):
        return None
    if room := message.chat.room:
        return None if room.deleted_at else room.address
    agents = parties(message.chat) if message.from_address == OPERATOR else [successor(message.sender)]
    return next((agent.address for agent in agents if not agent.retired_at), None)
