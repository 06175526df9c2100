"""Makes the posts for the operator's chat: its messages, and the agents that wait for a person.

Each chat follows the operator's inbox by a number of its own, so a send does nothing for it. A post is made in the
transaction that moves that number, under the one write lock, and so exactly once.
"""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet, Value
from django.db.models.functions import Least
from django.utils import timezone

from mesh.ledger.agents.lookup import operator
from mesh.ledger.delivery import requests
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.integrations import outbound
from mesh.ledger.integrations.registry import connector_of
from mesh.models import Agent, Delivery, Integration, Message, OutboundPost
from mesh.protocol.adapters.connectors import PostKind, Reply
from mesh.protocol.adapters.content import as_quotation
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.ids import new_id
from mesh.protocol.text import printable, quoted_words

POSTS_A_MINUTE = 10  # for each sender
GATHERING_SECONDS = 5  # A count waits this long for the rest of its burst.
ATTENTION_PAUSE = timedelta(minutes=10)
POST_CHARACTERS = 3500
BATCH = 50
_MINUTE = timedelta(minutes=1)
_ATTENTION = {Agent.Attention.BLOCKED.value: "is blocked", Agent.Attention.FAILED.value: "has failed"}


def chats() -> QuerySet[Integration]:
    """Gives the integrations that serve an operator's chat just now."""
    return Integration.objects.current().filter(operator_since__isnull=False, paused=False)


def follow_settings(integration: Integration, former_chat: str) -> None:
    """Starts or ends the chat as the unsaved settings say. A new chat gets nothing that came before it."""
    if bool(integration.operator_chat) != ("operator_users" in integration.settings):
        raise invalid("operator_chat and operator_users go together; set both, or unset both.")
    if integration.operator_chat == former_chat:
        return
    integration.operator_since = timezone.now() if integration.operator_chat else None
    if not former_chat:
        integration.operator_seq = operator().last_seq
    elif not integration.operator_chat:
        outbound.abandon(outbound.news_of(integration), "The integration has no operator's chat any more.")
        integration.commands.update(event=None)


def has_news(integration: Integration) -> bool:
    return _unseen_entries(integration).exists() or _unreported_agents(integration).exists()


def post_some(integration: Integration) -> None:
    """Makes the posts for a batch of the news. Call it inside `@atomic`, with the row as it is there."""
    if entries := list(_unseen_entries(integration).select_related("message").order_by("seq")[:BATCH]):
        for entry in filter(_is_news, entries):
            _post_entry(integration, entry)
        Integration.objects.filter(pk=integration.pk).update(operator_seq=entries[-1].seq)
    for agent in _unreported_agents(integration).order_by("attention_since")[:BATCH]:
        detail = f": {quoted_words(agent.detail)}" if agent.detail else ""
        text = (
            f"{agent.address} {_ATTENTION[agent.attention]}{detail}\n"
            "Only the agent's own window can answer this. A reply here sends nothing."
        )
        outbound.queue(new_post(integration, PostKind.ATTENTION, text, agent=agent))


def new_post(integration: Integration, kind: PostKind, text: str, **fields: Any) -> OutboundPost:
    now = timezone.now()
    return OutboundPost(uid=new_id("post"), kind=kind, integration=integration, text=text, created_at=now, **fields)


def cut_to_fit(integration: Integration, write: Callable[[int], str], whole: int) -> str:
    """Gives `write(n)` for as much of the whole as the service takes in one post."""
    connector = connector_of(integration)

    def fits(text: str) -> bool:
        try:
            connector.check_reply(Reply("", "", "", "", {}, "", text, kind=PostKind.MESSAGE))
        except TransitError:
            return False
        return len(text) <= POST_CHARACTERS

    amount = min(whole, POST_CHARACTERS)
    while not fits(text := write(amount)) and amount:
        amount = amount * 7 // 8
    return text


def _unseen_entries(integration: Integration) -> QuerySet[Delivery]:
    return Delivery.objects.filter(agent=operator(), seq__gt=integration.operator_seq)


def _is_news(entry: Delivery) -> bool:
    is_void = entry.state == Delivery.State.DEAD or entry.reason == Reason.WITHDRAWN or entry.message.body is None
    return entry.wake and not is_void


def _unreported_agents(integration: Integration) -> QuerySet[Agent]:
    """Gives the agents that have needed attention for the grace, unless that or something recent has been posted."""
    now = timezone.now()
    since = Least(OuterRef("attention_since"), Value(now - ATTENTION_PAUSE))
    reported = integration.posts.filter(kind=PostKind.ATTENTION, agent=OuterRef("pk"), created_at__gte=since)
    stalled = Agent.objects.current().filter(attention__in=_ATTENTION, attention_since__lte=now - requests.grace())
    return stalled.filter(~Exists(reported))


def _post_entry(integration: Integration, entry: Delivery) -> None:
    message = entry.message
    now = timezone.now()
    recent = integration.posts.filter(created_at__gt=now - _MINUTE, sender=message.from_address, kind=PostKind.MESSAGE)
    if recent.count() >= POSTS_A_MINUTE:
        _count(integration, message.from_address)
        return
    text = cut_to_fit(integration, lambda length: _shown(message, length), len(message.body or ""))
    about = {"message": message, "agent_id": entry.agent_id, "sender": message.from_address}
    outbound.queue(new_post(integration, PostKind.MESSAGE, text, **about))


def _count(integration: Integration, sender: str) -> None:
    """Adds a message to the sender's count that has yet to go, or starts one that goes a minute after the last."""
    now = timezone.now()
    untried = outbound.news_of(integration).filter(sender=sender, kind=PostKind.COUNT, started_at=None)
    post = untried.first() or new_post(integration, PostKind.COUNT, "", sender=sender)
    post.counted += 1
    post.text = (
        f"{sender} has sent {post.counted:,} more than the {POSTS_A_MINUTE} messages a minute that are shown here. "
        "Read them with: transit inbox --as-operator"
    )
    if post.pk:
        post.save(update_fields=["counted", "text"])
        return
    recent = integration.posts.filter(created_at__gt=now - 2 * _MINUTE, sender=sender, kind=PostKind.COUNT)
    last = recent.last()
    pause = ((last.started_at or now) + _MINUTE - now).total_seconds() if last else 0
    outbound.queue(post, max(pause, GATHERING_SECONDS))


def _shown(message: Message, length: int) -> str:
    """Writes a message with so many characters of its body. Each line of that is quoted, so none can pass for ours."""
    body = message.body or ""
    heading = message.from_address
    if message.is_channel and message.user:
        heading += f", from {quoted_words(message.user)}"
    if message.to_address.startswith("#"):
        heading += f" in {message.to_address}"
    if message.reply_by:
        heading += f" asks, and waits until {message.reply_by:%Y-%m-%d %H:%M} UTC"
    blocks = [f"{heading}:\n{as_quotation(printable(body[:length]))}"]
    if length < len(body):
        blocks.append(f"[Cut. Read all of it with: transit tail --thread {message.uid}]")
    if message.attachment_ids:
        first, *others = message.attachment_ids.split(",")
        blocks.append(f"[Attached: {first}{f' and {len(others)} more' if others else ''}]")
    return "\n\n".join(blocks)
