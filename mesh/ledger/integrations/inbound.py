"""Takes in what integrations hear. Each event becomes one message, however often it comes.

A listener may store events only while its hub process holds the integration's lease, so that no two listen at once.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec
from django.db.models import Q
from django.utils import timezone

from mesh.ledger.db import fast_sql
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.delivery.routes import Routes
from mesh.models import Agent, Integration, Message, Room
from mesh.protocol import limits
from mesh.protocol.connectors import Event, Heard, Stranger
from mesh.protocol.content import Part, render
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_id
from mesh.protocol.text import one_line


class Status(StrEnum):
    QUEUED = "queued"
    DUPLICATE = "duplicate"
    IGNORED = "ignored"


class Intake(NamedTuple):
    """What became of one event."""

    status: Status
    delivery_id: str | None = None


IGNORED = Intake(Status.IGNORED)


class Outdated(TransitError):
    """The events were judged by settings that have since changed, or by a listener that has lost its lease."""

    def __init__(self) -> None:
        super().__init__("hub_unavailable", "The integration has just changed; send the event again.")


@atomic
def ingest(integration: Integration, heard: Sequence[Heard]) -> list[Intake]:
    """Stores a webhook's events. `integration` is the row as it was when its connector was made."""
    return _ingest(integration, _current(integration), heard)


@atomic
def ingest_as_listener(
    integration: Integration, holder: str, heard: Sequence[Heard], cursor: Mapping[str, Any] | None
) -> None:
    """Stores a listener's events together with its cursor, so that a crash loses or repeats none."""
    current = _current(integration)
    if current.listener != holder:
        raise Outdated
    _ingest(integration, current, heard)
    if cursor is not None:
        Integration.objects.filter(pk=integration.pk).update(cursor=cursor)


@atomic
def hold_leases(holder: str, pks: Collection[int], seconds: float) -> set[int]:
    """Takes or renews the leases that are free or the holder's, gives up its others, and says which it has."""
    now = timezone.now()
    Integration.objects.filter(listener=holder).exclude(pk__in=pks).update(listener=None, lease_until=None)
    available = Integration.objects.filter(Q(listener=None) | Q(listener=holder) | Q(lease_until__lt=now), pk__in=pks)
    held = set(available.values_list("pk", flat=True))
    available.update(listener=holder, lease_until=now + timedelta(seconds=seconds))
    return held


def _current(integration: Integration) -> Any:
    """Reads the integration's lease and target afresh, since a takeover moves the target without a new revision."""
    [current] = fast_sql.values_list(
        Integration, ("revision", "listener", "target_agent_id", "target_room_id"), id=[integration.pk]
    )
    if current.revision != integration.revision:
        raise Outdated
    return current


def _ingest(integration: Integration, current: Any, heard: Sequence[Heard]) -> list[Intake]:
    event_keys = [_storable(event.key) for event in heard if isinstance(event, Event)]
    known = dict(
        fast_sql.values_list(Message, ("event_key", "uid"), integration_id=[integration.pk], event_key=event_keys)
    )
    messages: list[Message] = []
    intakes = []
    for event in heard:
        if isinstance(event, Stranger):
            Integration.objects.filter(pk=integration.pk).update(last_ignored=one_line(_storable(event.who, 200)))
        if not isinstance(event, Event):
            intakes.append(IGNORED)
        elif uid := known.get(_storable(event.key)):
            intakes.append(Intake(Status.DUPLICATE, uid))
        elif _is_wanted(integration, event):
            messages.append(message := _message_of(integration, event))
            known[message.event_key] = message.uid
            intakes.append(Intake(Status.QUEUED, message.uid))
        else:
            intakes.append(IGNORED)
    if messages:
        _file(integration, current, messages)
    return intakes


def _is_wanted(integration: Integration, event: Event) -> bool:
    thread = _storable(event.conversation_id)
    if event.follows_thread:
        integration.threads.get_or_create(key=thread)
    return not event.needs_followed_thread or integration.threads.filter(key=thread).exists()


def _message_of(integration: Integration, event: Event) -> Message:
    parts = _storable_json(msgspec.to_builtins(event.parts))
    return Message(
        uid=new_id("dlv"),
        kind=Message.Kind.CHANNEL,
        from_address=integration.name,
        integration=integration,
        connector=integration.kind,
        event_key=_storable(event.key),
        conversation_id=_storable(event.conversation_id),
        body=render(_storable_json(event.content), msgspec.convert(parts, list[Part])),
        user=_storable(event.user, 200),
        trigger=_storable(event.trigger, 64),
        meta={_storable(key): _storable(value, limits.LABEL_CODE_POINTS) for key, value in event.meta.items()},
        reply_target=_storable_json(event.reply_target),
    )


def _file(integration: Integration, current: Any, messages: list[Message]) -> None:
    address, target = _target(current)
    filing = Filing(Routes(targets=[target] if target else []))
    for message in messages:
        message.to_address = address
        if not target:
            filing.file_dead(message, Reason.NO_ROUTE)
        elif not filing.file(message, target):
            filing.file_dead(message, Reason.EMPTY_ROOM)
    filing.save()
    integration.last_event_at = filing.now
    fast_sql.update([integration], "last_event_at")


def _target(current: Any) -> tuple[str, Agent | Room | None]:
    """Gives the target's address, and the target unless it has gone. A later holder of its name gets nothing."""
    if current.target_room_id:
        [room] = fast_sql.fetch(Room, id=[current.target_room_id])
        return room.address, room
    [agent] = fast_sql.fetch(Agent, id=[current.target_agent_id])
    return agent.address, None if agent.retired_at else agent


def _storable(text: str, code_points: int = 512) -> str:
    """Mends a service's text so that it can be stored, since its sender cannot be asked to correct it."""
    return text[:code_points].replace("\0", "\ufffd").encode(errors="replace").decode()


def _storable_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _storable_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable_json(item) for item in value]
    return _storable(value, len(value)) if isinstance(value, str) else value
