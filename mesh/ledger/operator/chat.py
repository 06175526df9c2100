"""Serves the operator's chat: obeys the commands that were recorded, and has the news posted.

A command is obeyed in the transaction that marks it so, and so exactly once.
"""

import dataclasses
from datetime import timedelta

import msgspec
from django.utils import timezone

from mesh.ledger.agents.callers import OPERATOR_CALLER
from mesh.ledger.agents.lookup import successor
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import lifecycle
from mesh.ledger.integrations import inbound, operator_commands, operator_news, outbound
from mesh.ledger.messaging import sending
from mesh.models import Agent, Delivery, Integration, OperatorCommand, OutboundPost
from mesh.protocol.adapters.connectors import Event, PostKind
from mesh.protocol.adapters.content import ANSWERED, Quote, files_in, render
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.presence import detail_in_brackets
from mesh.protocol.text import one_line

LONGEST_WAIT = timedelta(minutes=1)  # for the id of the post to which a command may reply
_BATCH = 20


def find_work() -> dict[int, bool]:
    """Says of each integration with an operator's chat whether there is something to do for it."""
    return {chat.pk: bool(_ripe_commands(chat)) or operator_news.has_news(chat) for chat in operator_news.chats()}


@atomic
def serve(pk: int) -> None:
    """Does a batch of the integration's work, unless another hub process has done it meanwhile."""
    if not (integration := operator_news.chats().filter(pk=pk).first()):
        return
    for command, event in _ripe_commands(integration):
        try:
            _obey(integration, command, event)
        except TransitError as error:
            _respond(integration, event, f"Nothing was sent. {error.message}")
        command.event = None
        command.save(update_fields=["event"])
    operator_news.post_some(integration)


def _ripe_commands(integration: Integration) -> list[tuple[OperatorCommand, Event]]:
    """Gives the next commands, up to one of which it is not yet known what it replies to."""
    ripe = []
    for command in operator_commands.waiting(integration)[:_BATCH]:
        event = msgspec.convert(command.event, Event)
        may_wait = timezone.now() < command.created_at + LONGEST_WAIT
        is_unclear = may_wait and operator_commands.may_answer_a_post(integration, event)
        if is_unclear and not operator_commands.answered_post(integration, event):
            break
        ripe.append((command, event))
    return ripe


def _obey(integration: Integration, command: OperatorCommand, event: Event) -> None:
    if post := operator_commands.answered_post(integration, event):
        _answer(integration, event, post)
    elif operator_commands.asks_who(event):
        _respond(integration, event, _live_agents(integration))
    elif command.address:
        addressed = operator_commands.read_address(event)
        _send(integration, event, command.address, addressed.text if addressed else "")
    else:  # It has turned out to reply to something else.
        inbound.ingest(integration, [dataclasses.replace(event, from_operator=False)])


def _answer(integration: Integration, event: Event, post: OutboundPost) -> None:
    message = post.message
    if post.kind == PostKind.ATTENTION:
        raise invalid("Only the agent's own window can answer that; go there.")
    if not message or not message.sender:
        raise invalid("That post is not an agent's message; to reach one, write a new message: @name and your text.")
    agent = successor(message.sender)
    if agent.retired_at:  # Its address may be another agent's by now.
        raise invalid(f"The agent that wrote that, {message.from_address}, has gone; see who is here with !who.")
    # The agent knows its own message, by `reply_to`.
    parts = [part for part in event.parts if not (isinstance(part, Quote) and part.how == ANSWERED)]
    _send(integration, dataclasses.replace(event, parts=parts), agent.address, event.own_words, message.uid)
    lifecycle.mark_handled(message.deliveries.filter(agent=post.agent_id))


def _send(integration: Integration, event: Event, to: str, words: str, reply_to: str | None = None) -> None:
    arguments = {
        "to": to,
        "message": render(words, event.parts),
        "reply_to": reply_to,
        "attachments": [file.attachment_id for file in files_in(event.parts) if file.attachment_id],
    }
    sent = sending.send(sending.Outgoing.from_arguments(OPERATOR_CALLER, arguments))
    actor = f"{one_line(event.user)[:100]} on {integration}"
    lifecycle.record_action(Delivery.objects.filter(message__uid=sent.id), "sent from the operator's chat", actor)


def _live_agents(integration: Integration) -> str:
    live = Agent.objects.current().filter(kind=Agent.Kind.FLEET).exclude(status=Agent.Status.OFFLINE)
    lines = [_presence_of(agent) for agent in live.order_by("address")]

    def listed(most: int) -> str:
        more = [f"…and {len(lines) - most:,} more; see all with: transit who"] if most < len(lines) else []
        return "\n".join(lines[:most] + more)

    return operator_news.cut_to_fit(integration, listed, len(lines)) or "No agent is live."


def _presence_of(agent: Agent) -> str:
    return f"{agent.address}: {agent.attention or agent.status}{detail_in_brackets(agent)}"


def _respond(integration: Integration, event: Event, text: str) -> None:
    """Posts where the command was, and not behind the news."""
    place = {"conversation_id": event.conversation_id, "target": event.reply_target}
    mode = "thread" if event.answered_post else "root"
    outbound.queue(operator_news.new_post(integration, PostKind.RESPONSE, text, reply_mode=mode, **place))
