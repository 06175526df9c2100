"""Keeps a spooled message whose address the hub does not know, until the host of that address has had its say.

The recipient may have started during an outage, or after the backup that the hub was restored from. The message is
filed in the transaction that brings its address, so that no later one overtakes it. The address may also be the new
name of an agent that the hub knows. So until that host has reported, its sender's later messages to it wait behind.
"""

import functools
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TypeVar

from django.db.models import QuerySet
from django.utils import timezone

from mesh.ledger.agents.lookup import agents_at
from mesh.ledger.db import wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import dead_letters
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.messaging.refiling import refile
from mesh.models import Agent, Delivery, Host
from mesh.protocol import limits
from mesh.protocol.addresses import Address
from mesh.protocol.errors import TransitError

R = TypeVar("R")


class WaitingRoom:
    """Decides which sends of one batch may wait for their address."""

    def __init__(self) -> None:
        self._hosts: dict[str, Host | None] = {}
        self._waiting: dict[Host, int] = {}

    def admits(self, sender: Agent, to: Address, sent_at: datetime | None) -> bool:
        """A sender's own host has told its names already, and nobody can speak for a room or a bare name."""
        if not to.host or to.host == sender.host_name:
            return False
        if to.host not in self._hosts:
            self._hosts[to.host] = Host.objects.current().filter(name=to.host).exclude(enrolled_at=None).first()
        host = self._hosts[to.host]
        if not host or (host.link and host.told_at and sent_at and host.told_at > sent_at):
            return False
        if host not in self._waiting:
            self._waiting[host] = Delivery.objects.unrouted(host.name).count()
            wakeups.announce(wakeups.HOSTS, [host.pk])  # Its next briefing asks for its names.
        self._waiting[host] += 1
        self._queues.add((sender.pk, host.name))
        return self._waiting[host] <= limits.UNROUTED_MESSAGES

    def holds_back(self, sender: Agent, to: Address, recipient: Agent) -> bool:
        """Says whether a send to a known address must wait, since an earlier one that waits may be for that agent."""
        if recipient.status != Agent.Status.OFFLINE or (sender.pk, to.host) not in self._queues:
            return False
        return _has_yet_to_report(recipient) and self.admits(sender, to, None)

    @functools.cached_property
    def _queues(self) -> set[tuple[int | None, str | None]]:
        """The senders that have a message waiting, each with the host that it waits for."""
        waiting = Delivery.objects.unrouted().values_list("message__sender", "message__to_address").distinct()
        return {(sender_pk, address.partition("@")[2]) for sender_pk, address in waiting}


@atomic
def file_after(change: Callable[[], R]) -> R:
    """Makes a change that may bring new addresses, and files what has waited for them."""
    outcome = change()
    file_known()
    return outcome


@atomic
def file_known() -> None:
    addresses = set(Delivery.objects.unrouted().values_list("message__to_address", flat=True))
    if not addresses:
        return
    if not (recipients := agents_at(addresses)):
        return
    held_queues = set()
    for delivery in Delivery.objects.unrouted().select_related("message__sender").order_by("pk"):
        address = delivery.message.to_address
        recipient, queue = recipients.get(address), (delivery.message.sender_id, address.partition("@")[2])
        if not recipient or (queue in held_queues and _has_yet_to_report(recipient)):
            held_queues.add(queue)
            continue
        try:
            refile(delivery)
        except TransitError as error:
            dead_letters.give_up(Delivery.objects.filter(pk=delivery.pk), error.code)


@atomic
def names_told(host_name: str) -> None:
    """Ends the wait for a host that has told all its names."""
    Host.objects.current().filter(name=host_name).update(told_at=timezone.now())
    _give_up(Delivery.objects.unrouted(host_name))


def give_up_overdue() -> None:
    cutoff = timezone.now() - timedelta(seconds=limits.UNROUTED_SECONDS)
    _give_up(Delivery.objects.unrouted().filter(queued_at__lt=cutoff))


def _give_up(waiting: QuerySet[Delivery]) -> None:
    if waiting.exists():
        known = agents_at(set(waiting.values_list("message__to_address", flat=True)))
        dead_letters.give_up(waiting.exclude(message__to_address__in=list(known)), Reason.NO_ROUTE)
        file_known()


def _has_yet_to_report(agent: Agent) -> bool:
    """Nothing could be pushed to such an agent, so a message that waits for it loses no time."""
    host = agent.host
    return agent.status == Agent.Status.OFFLINE and host is not None and not (host.link and host.told_at)
