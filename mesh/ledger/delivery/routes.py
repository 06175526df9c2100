"""Decides whose inboxes a message enters, and whom it wakes, once its target is known."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from mesh.ledger.agents.visibility import Relations
from mesh.ledger.db import fast_sql, row_cache
from mesh.ledger.delivery import kinds
from mesh.models import Agent, Membership, Message, Room
from mesh.protocol import limits
from mesh.protocol.addresses import mentions

_EVERYBODY = "all"  # as in `@all`


class Recipient(NamedTuple):
    agent: Agent
    wake: bool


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
        self.passed_over: set[Membership] = set()  # The caller saves what these have missed.
        self.relations = Relations([sender.id for sender in senders], recipient_pks)

    def is_member(self, agent: Agent, room: Room) -> bool:
        return agent.id in self._members[room.id]

    def recipients(self, message: Message, target: Agent | Room, now: datetime) -> list[Recipient]:
        behaviour = kinds.of(message)
        wake = message.wake and not behaviour.is_quiet
        if isinstance(target, Agent):
            return [Recipient(target, wake)]
        members = self._members[target.id].values()
        if not behaviour.is_post:
            return [Recipient(member.agent, wake) for member in members]
        sender = message.sender
        assert sender, "Every post has a sender."
        forgotten_before = now - timedelta(seconds=limits.AUTOMATIC_AGENT_ROOM_SECONDS)
        called_on = _called_on(members, message)
        notified = [
            member
            for member in members
            if _is_notified(member, called_on)
            and member.agent.id != sender.id
            and not _is_forgotten(member.agent, forgotten_before)
            and not self.relations.blocked(sender, member.agent)
        ]
        self._pass_over_ended(notified, message)
        recipients = []
        for member in notified:
            is_woken = wake and _is_woken(member, called_on)
            if member.membership.missed_from is None:
                recipients.append(Recipient(member.agent, is_woken))
            elif is_woken and member.membership.missed_only_quiet:
                member.membership.missed_only_quiet = False
                self.passed_over.add(member.membership)
        return recipients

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
            membership.missed_only_quiet = True
            self.passed_over.add(membership)


def _members_of(room_pks: set[int]) -> dict[int, dict[int, _Member]]:
    members: dict[int, dict[int, _Member]] = {pk: {} for pk in room_pks}
    if memberships := row_cache.fetch(Membership, "room_id", room_pks):
        agents = {agent.id: agent for agent in row_cache.fetch(Agent, "id", {each.agent_id for each in memberships})}
        for each in memberships:
            members[each.room_id][each.agent_id] = _Member(agents[each.agent_id], each)
    return members


def _called_on(members: Collection[_Member], post: Message) -> set[str | int]:
    """Gives the names and addresses that the post mentions, and the pk of the agent that it answers."""
    if not any(member.membership.notify in (Membership.Notify.MENTIONS, Membership.Notify.QUIET) for member in members):
        return set()
    answered = fast_sql.values_list(Message, ("sender_id",), uid=[post.reply_to] if post.reply_to else [])
    return {*mentions(post.body or ""), *(message.sender_id for message in answered)}


def _is_notified(member: _Member, called_on: set[str | int]) -> bool:
    if member.membership.notify == Membership.Notify.MENTIONS:
        return _is_among(member.agent, called_on)
    return member.membership.notify != Membership.Notify.NONE


def _is_woken(member: _Member, called_on: set[str | int]) -> bool:
    if member.membership.notify == Membership.Notify.QUIET:
        return _EVERYBODY in called_on or _is_among(member.agent, called_on)
    return True


def _is_among(agent: Agent, called_on: set[str | int]) -> bool:
    return not called_on.isdisjoint((agent.id, agent.name, agent.address))


def _is_forgotten(agent: Agent, before: datetime) -> bool:
    """Says whether an automatically named agent has been offline for so long that it is unlikely to return."""
    is_automatic = agent.named_by == Agent.NAMED_AUTOMATICALLY
    return is_automatic and agent.status == Agent.Status.OFFLINE and agent.seen_at < before
