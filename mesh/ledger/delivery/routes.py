"""Decides whose inboxes a message enters, once its target is known."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from mesh.ledger.agents.visibility import Relations
from mesh.ledger.db import fast_sql, row_cache
from mesh.ledger.delivery import kinds
from mesh.models import Agent, Membership, Message, Room
from mesh.protocol import limits
from mesh.protocol.addresses import mentions


class _Member(NamedTuple):
    agent: Agent
    membership: Membership


class Routes:
    """Knows the members of the rooms that a batch goes to, and the relations between its senders and recipients.

    It reads them together, so that a batch of any size takes the same few statements.
    """

    def __init__(self, senders: Collection[Agent] = (), targets: Collection[Agent | Room] = ()) -> None:
        self._members = _members_of({target.id for target in targets if isinstance(target, Room)})
        recipient_pks = [target.id for target in targets if isinstance(target, Agent)]
        recipient_pks += [pk for members in self._members.values() for pk in members]
        self.newly_passed_over: list[Membership] = []  # The caller saves their `missed_from`.
        self.relations = Relations([sender.id for sender in senders], recipient_pks)

    def is_member(self, agent: Agent, room: Room) -> bool:
        return agent.id in self._members[room.id]

    def recipients(self, message: Message, target: Agent | Room, now: datetime) -> list[Agent]:
        if isinstance(target, Agent):
            return [target]
        members = self._members[target.id].values()
        if not kinds.of(message).is_post:
            return [member.agent for member in members]
        sender = message.sender
        assert sender, "Every post has a sender."
        forgotten_before = now - timedelta(seconds=limits.AUTOMATIC_AGENT_ROOM_SECONDS)
        notified = [
            member
            for member in _notified(members, message)
            if member.agent.id != sender.id
            and not _is_forgotten(member.agent, forgotten_before)
            and not self.relations.blocked(sender, member.agent)
        ]
        self._pass_over_ended(notified, message)
        return [agent for agent, membership in notified if membership.missed_from is None]

    def _pass_over_ended(self, members: list[_Member], post: Message) -> None:
        """Bounds the entries for automatically named agents whose sessions have ended, since few of them return.

        Those that ended longest ago get none from here on. One that does return is told where to read on.
        """
        ended = [
            member
            for member in members
            if member.agent.session_ended
            and member.agent.named_by == Agent.NAMED_AUTOMATICALLY
            and member.membership.missed_from is None
        ]
        ended.sort(key=lambda member: member.agent.seen_at, reverse=True)
        for _, membership in ended[limits.ENDED_AUTOMATIC_MEMBERS :]:
            membership.missed_from = post.room_seq
            self.newly_passed_over.append(membership)


def _members_of(room_pks: set[int]) -> dict[int, dict[int, _Member]]:
    members: dict[int, dict[int, _Member]] = {pk: {} for pk in room_pks}
    if memberships := row_cache.fetch(Membership, "room_id", room_pks):
        agents = {agent.id: agent for agent in row_cache.fetch(Agent, "id", {each.agent_id for each in memberships})}
        for each in memberships:
            members[each.room_id][each.agent_id] = _Member(agents[each.agent_id], each)
    return members


def _notified(members: Collection[_Member], post: Message) -> list[_Member]:
    """Gives the members who asked for every post, and those who asked for mentions if it mentions or answers them."""
    called_on: set[str | int] = set()
    if any(member.membership.notify == Membership.Notify.MENTIONS for member in members):
        answered = fast_sql.values_list(Message, ("sender_id",), uid=[post.reply_to] if post.reply_to else [])
        called_on = {*mentions(post.body or ""), *(message.sender_id for message in answered)}
    return [
        _Member(agent, membership)
        for agent, membership in members
        if membership.notify == Membership.Notify.ALL
        or (membership.notify == Membership.Notify.MENTIONS and called_on & {agent.id, agent.name, agent.address})
    ]


def _is_forgotten(agent: Agent, before: datetime) -> bool:
    """Says whether an automatically named agent has been offline for so long that it is unlikely to return."""
    is_automatic = agent.named_by == Agent.NAMED_AUTOMATICALLY
    return is_automatic and agent.status == Agent.Status.OFFLINE and agent.seen_at < before
