"""Finds messages by their words, by the words of an agent's reply to them in a chat service, or by their id."""

from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from mesh.ledger.agents.callers import tool_handler
from mesh.ledger.agents.lookup import own_pks, unknown_room
from mesh.ledger.agents.visibility import Right, may
from mesh.ledger.db import search_index
from mesh.ledger.db.search_terms import terms_of_query
from mesh.ledger.delivery.rendering import entries_for, entry_of_post, page_of
from mesh.models import Agent, Delivery, Message, OutboundPost, Room
from mesh.protocol import limits
from mesh.protocol.ids import first_id_in

RECENT_MATCHES = 1000
_END = 2**62


class Search:
    """One query. Making it brings the indexes up to date."""

    def __init__(self, query: str) -> None:
        self.terms = terms_of_query(query)
        self._id = first_id_in(query)
        if self.terms:
            search_index.catch_up()

    def named(self) -> QuerySet[Message]:
        """Gives the message whose id stands in the query, if there is one."""
        return Message.objects.filter(uid=self._id) if self._id else Message.objects.none()

    def messages(
        self,
        most: int,
        after: int = 0,
        before: int | None = None,
        among: QuerySet[Any] | None = None,
        newest_first: bool = True,
    ) -> list[int]:
        """Gives the pks, between two others, of the messages that hold every word."""
        if not self.terms:
            return []
        return search_index.MESSAGES.find(self.terms, most, after, before or _END, among, newest_first)

    def posts(self) -> QuerySet[OutboundPost]:
        """Gives the replies and progress notes that hold every word."""
        if not self.terms:
            return OutboundPost.objects.none()
        return OutboundPost.objects.filter(pk__in=search_index.POSTS.matching(self.terms))

    def messages_or_their_posts(self, most: int, before: int | None) -> list[int]:
        """Gives the pks of the newest messages that hold every word, or have a post that does."""
        answered = _newest_answered(self.posts().filter(message__lt=before or _END), most)
        return sorted({*self.messages(most, before=before), *answered}, reverse=True)[:most]


@tool_handler
def search_messages(
    agent: Agent, query: str, room: str | None = None, limit: int = limits.PAGE_ENTRIES
) -> dict[str, Any]:
    """Searches what the agent sent or received. A reply stands in for a channel delivery that does not match itself."""
    # A deleted room counts, since its posts can still be found.
    if room and may(agent, Right.SEE_ROOMS) and not Room.objects.filter(name=room).exists():
        raise unknown_room(room)
    search = Search(query)
    agent_pks = own_pks(agent)
    messages = _own_messages(search, agent_pks, room, limit + 1)
    own_posts = search.posts().filter(Q(message__to_address=f"#{room}") if room else Q(), agent__in=agent_pks)
    newest_posts = own_posts.filter(message__in=_newest_answered(own_posts, limit + 1))
    found = {post.message_id or 0: entry_of_post(post) for post in newest_posts.select_related("message", "agent")}
    found |= zip((message.pk for message in messages), entries_for(agent.pk, messages), strict=True)
    entries, more = page_of((found[pk] for pk in sorted(found, reverse=True)), limit)
    return {"entries": entries, "more": more}


def _own_messages(search: Search, agent_pks: list[int], room: str | None, most: int) -> list[Message]:
    """Gathers the agents' whole history only if the newest matches hold too few of their own."""
    recent = search.messages(RECENT_MATCHES)
    own = Exists(Delivery.objects.filter(message=OuterRef("pk"), agent__in=agent_pks)) | Q(sender__in=agent_pks)
    shown = own & Q(to_address=f"#{room}") if room else own
    found = list(Message.objects.filter(shown, pk__in=recent).order_by("-pk")[:most])
    if len(found) < most and len(recent) == RECENT_MATCHES:
        earlier = search.messages(most - len(found), before=recent[-1], among=_history(agent_pks, room))
        found += Message.objects.filter(pk__in=earlier)
    return [*found, *search.named().filter(shown)]


def _history(agent_pks: list[int], room: str | None) -> QuerySet[Any]:
    """Gives the pks of what these agents received or sent. Sends are found by the index of idempotency keys."""
    received = Delivery.objects.filter(agent__in=agent_pks)
    keyed = Message.objects.filter(sender__in=agent_pks, key__isnull=False)
    if room:
        received = received.filter(message__to_address=f"#{room}")
        keyed = keyed.filter(to_address=f"#{room}")
    return received.values("message").union(keyed.values("pk"), all=True)


def _newest_answered(posts: QuerySet[OutboundPost], most: int) -> list[int]:
    return list(posts.order_by("-message").values_list("message", flat=True).distinct()[:most])
