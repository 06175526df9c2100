"""Narrows the operator's feed to an address, some words or a thread, without reading the whole ledger."""

from typing import Annotated, Any

import msgspec
from django.db.models import Exists, OuterRef, Q, QuerySet

from mesh.ledger.messaging.search import Search
from mesh.models import Agent, Alias, Delivery, Integration, Message, OutboundPost, Room
from mesh.protocol import limits
from mesh.protocol.adapters.connectors import AGENTS_POSTS
from mesh.protocol.addresses import Address, parse_address
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.ids import parse_id

Text = Annotated[str, msgspec.Meta(max_length=limits.LABEL_CODE_POINTS)]

NEAR_MESSAGES = 5000  # It is quicker to look at this many than to gather an address's whole history.
_MOST_PKS = 10_000  # of a thread, or of the matches to start back by
# UNION drops repeats, so replies that run in a circle end.
_THREAD = """
WITH RECURSIVE up(id, uid, reply_to) AS (
    SELECT id, uid, reply_to FROM mesh_message WHERE id = %s
    UNION SELECT m.id, m.uid, m.reply_to FROM up JOIN mesh_message m ON m.uid = up.reply_to
), down(id, uid) AS (
    SELECT id, uid FROM up
    UNION SELECT m.id, m.uid FROM down JOIN mesh_message m ON m.reply_to = down.uid
) SELECT id FROM down LIMIT %s
"""


class View(msgspec.Struct):
    """Says what the operator wants to see. All of it must hold."""

    address: Text | None = None
    since: Annotated[int, msgspec.Meta(ge=0)] | None = None  # in seconds
    words: Text | None = None
    thread: Text | None = None


class Narrowing:
    """Finds the messages and replies that a view shows, between two pks."""

    def __init__(self, view: View) -> None:
        self._messages = Q()
        self._replies = Q(kind__in=AGENTS_POSTS)
        self._history: QuerySet[Any] | None = None  # Indexes give these pks, among which are all that are shown.
        self._search = None if view.words is None else Search(view.words)
        if view.address:
            self._narrow_to_address(parse_address(view.address))
        if view.thread:
            pks = _thread_of(parse_id(view.thread))
            self._messages &= Q(pk__in=pks)
            self._replies &= Q(message__in=pks)
            self._history = None
        if self._search and not self._search.terms:
            raise invalid("There is no word to look for; give letters, digits or an emoji.")

    def messages(self, after: int, up_to: int, most: int, newest_first: bool = False) -> QuerySet[Message]:
        """Looks first where the next ones usually are, and turns to the history only if too few are there."""
        if self._history is None or up_to - after <= NEAR_MESSAGES:
            return self._find(self._messages, after, up_to, most, newest_first)
        near = (up_to - NEAR_MESSAGES, up_to) if newest_first else (after, after + NEAR_MESSAGES)
        if (found := self._find(self._messages, *near, most, newest_first)).count() == most:
            return found
        return self._find(self._messages & Q(pk__in=self._history), after, up_to, most, newest_first)

    def replies(self, after: int, up_to: int) -> QuerySet[OutboundPost]:
        posts = self._search.posts() if self._search else OutboundPost.objects.all()
        return posts.filter(self._replies, pk__gt=after, pk__lte=up_to)

    def _find(self, shown: Q, after: int, up_to: int, most: int, newest_first: bool) -> QuerySet[Message]:
        found = Message.objects.filter(shown, pk__gt=after, pk__lte=up_to)
        if self._search:
            among = found.values("pk") if shown else None
            pks = self._search.messages(min(most, _MOST_PKS), after, up_to + 1, among, newest_first)
            found = Message.objects.filter(pk__in=pks)
        return found.order_by("-pk" if newest_first else "pk")[:most]

    def _narrow_to_address(self, address: Address) -> None:
        """Follows an agent through its renames. A bare name means every agent and integration of that name."""
        typed = Q(from_address=str(address)) | Q(to_address=str(address))
        reached_nobody = Delivery.objects.filter(agent=None).values("message")
        if address.is_room:
            rooms = list(Room.objects.filter(name=address.name).values_list("pk", flat=True))
            integrations = Integration.objects.filter(target_room__in=rooms)
            self._messages &= typed
            self._replies &= Q(message__to_address=str(address))
            posts = Message.objects.filter(room__in=rooms, room__isnull=False).values("pk")
            self._history = posts.union(_events_of(integrations), reached_nobody, all=True)
            return
        agents = _agents_called(address)
        received = Delivery.objects.filter(agent__in=agents)
        is_direct = Exists(received.filter(message=OuterRef("pk"))) & ~Q(to_address__startswith="#")
        self._messages &= typed | Q(sender__in=agents) | is_direct
        self._replies &= Q(agent__in=agents) | Q(message__from_address=str(address))
        if address.name == "transit":  # No index holds the notices.
            self._messages = typed | Q(from_address="transit@transit")
            return
        events = _events_of(Integration.objects.filter(name=str(address)))
        sent = Message.objects.filter(sender__in=agents, key__isnull=False).values("pk")
        self._history = sent.union(received.values("message"), events, reached_nobody, all=True)


def _agents_called(address: Address) -> list[int]:
    called = Q(address__startswith=f"{address.name}@") if address.is_bare else Q(address=str(address))
    pks = [*Agent.objects.filter(called).values_list("pk", flat=True)]
    pks += Alias.objects.filter(called).values_list("agent", flat=True)
    return [*pks, *Agent.objects.filter(merged_into__in=pks).values_list("pk", flat=True)]


def _events_of(integrations: QuerySet[Integration]) -> QuerySet[Any]:
    pks = list(integrations.values_list("pk", flat=True))
    return Message.objects.filter(integration__in=pks, integration__isnull=False).values("pk")


def _thread_of(id: str) -> list[int]:
    """Gives all that is joined to the message by `reply_to`, and for a channel delivery its whole conversation."""
    message = Message.objects.filter(uid=id).defer("body").first()
    if not message:
        raise TransitError("not_found", f"There is no message {id}; take the id from `transit tail`.")
    pks = [found.pk for found in Message.objects.raw(_THREAD, [message.pk, _MOST_PKS])]
    if message.is_channel:
        conversation = Message.objects.filter(
            integration=message.integration_id, conversation_id=message.conversation_id
        )
        pks += conversation.order_by("-pk").values_list("pk", flat=True)[:_MOST_PKS]
    return pks
