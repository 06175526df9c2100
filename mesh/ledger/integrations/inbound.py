"""Takes in what integrations hear. Each event becomes one message, however often it comes.

A listener may store events only while its hub process holds the integration's lease, so that no two listen at once.
"""

import dataclasses
import logging
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec
from django.db.models import Q
from django.utils import timezone

from mesh.ledger.db import fast_sql, wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.delivery.routes import Routes
from mesh.ledger.integrations import health, held, operator_commands, outbound
from mesh.ledger.integrations.registry import kinds
from mesh.models import Agent, HeldEvent, Integration, Message, Room
from mesh.protocol import limits
from mesh.protocol.adapters.connectors import Event, Heard, SettingsChange, Skipped, Stranger
from mesh.protocol.adapters.content import File, Remark, files_in, is_shown
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_id
from mesh.protocol.text import one_line

logger = logging.getLogger(__name__)

_MOST_STARTS = 5
_STALE_AGE = timedelta(days=1)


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
    current = _current(integration)
    if current.hearing_error and any(isinstance(each, Event) for each in heard):
        health.record_hearing(integration)
    return _ingest(integration, current, heard)


@atomic
def ingest_as_listener(
    integration: Integration, holder: str, heard: Sequence[Heard], cursor: Mapping[str, Any] | None
) -> None:
    """Stores a listener's events together with its cursor, so that a crash loses or repeats none."""
    _ingest(integration, _current(integration, holder), heard)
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


@atomic
def start_fetching(integration: Integration, holder: str, pk: int) -> dict[int, File]:
    """Ends a held event's wait for its twin, and gives the files that it lacks, by their place."""
    current = _current(integration, holder)
    if not (row := HeldEvent.objects.filter(pk=pk).first()):
        return {}
    row.starts += 1
    if row.starts > _MOST_STARTS:
        held.give_up(row, f"The hub was interrupted {_MOST_STARTS} times while it fetched it.")
    else:
        held.change_files(row, {})
    _release(integration, current, row.conversation_id)
    return held.unfetched(held.event_of(row))


@atomic
def record_file(integration: Integration, holder: str, pk: int, place: int, file: File) -> None:
    """Records what has become of a held event's file, and files whatever waited only for that."""
    current = _current(integration, holder)
    if row := HeldEvent.objects.filter(pk=pk).first():
        integration.attachments.filter(uid=file.attachment_id).update(completed_at=timezone.now())
        held.change_files(row, {place: file})
        _release(integration, current, row.conversation_id)


@atomic
def release_all(integration: Integration, problem: str) -> None:
    """Files the integration's held events without the files that they still lack."""
    rows = list(integration.held_events.order_by("pk"))
    for row in rows:
        held.give_up(row, problem)
    _file(integration, integration, held.take_ready(rows))


@atomic
def release_stale() -> None:
    """Files the events that nobody fetches for, so that their text is erased in time like any other."""
    stale = HeldEvent.objects.filter(due_at__lt=timezone.now() - _STALE_AGE)
    for integration in Integration.objects.filter(pk__in=stale.values("integration")):
        release_all(integration, "The integration was paused or out of order for a day.")


def _current(integration: Integration, holder: str | None = None) -> Any:
    """Reads the integration's lease and target afresh, since a take-over moves the target without a new revision."""
    columns = ("revision", "listener", "hearing_error", "target_agent_id", "target_room_id")
    [current] = fast_sql.values_list(Integration, columns, id=[integration.pk])
    if current.revision != integration.revision or holder not in (None, current.listener):
        raise Outdated
    return current


def _ingest(integration: Integration, current: Any, heard: Sequence[Heard]) -> list[Intake]:
    heard = [_storable_event(each) if isinstance(each, Event) else each for each in heard]
    batch = _Batch(integration, [each for each in heard if isinstance(each, Event)])
    intakes = []
    for each in heard:
        intakes.append(batch.add(each) if isinstance(each, Event) else IGNORED)
        if isinstance(each, Stranger):
            _note_stranger(integration, each.who)
        elif isinstance(each, Skipped):
            health.record_skipped(integration, each.reason)
        elif isinstance(each, SettingsChange):
            _change_settings(integration, each)
    _file(integration, current, batch.ready)
    for conversation_id in batch.completed_by_twins:
        _release(integration, current, conversation_id)
    return intakes


class _Batch:
    """Sorts the events of one commit into repeats, unwanted ones, those to hold back and those to file."""

    def __init__(self, integration: Integration, events: list[Event]) -> None:
        self._integration = integration
        self._has_files = kinds()[integration.kind].has_files
        self.ready: list[tuple[str, Event]] = []
        self.completed_by_twins: set[str] = set()
        keys = [event.key for event in events] + [_key_of_rest(event) for event in events if event.has_twin]
        found = fast_sql.values_list(Message, ("event_key", "uid"), integration_id=[integration.pk], event_key=keys)
        self._known: dict[str, str] = dict(found)
        self._commands = operator_commands.known_keys(integration, events)
        self._held_conversations: set[str] = set()
        if self._has_files and events:
            rows = integration.held_events.filter(conversation_id__in={event.conversation_id for event in events})
            for key, uid, conversation_id in rows.values_list("key", "uid", "conversation_id"):
                self._known[key] = uid
                self._held_conversations.add(conversation_id)

    def add(self, event: Event) -> Intake:
        if uid := self._known.get(event.key):
            if event.has_twin:
                self._add_twin(uid, event)
            return self._intake(Status.DUPLICATE, event)
        if event.key in self._commands:
            return self._intake(Status.DUPLICATE, event)
        if operator_commands.accept(self._integration, event):
            self._commands.add(event.key)
        elif event.only_if_command:
            if event.trigger in ("dm", "mention"):
                _note_stranger(self._integration, f"the operator user {event.user}, who is heard only for commands")
            return IGNORED
        elif not _is_wanted(self._integration, event):
            return IGNORED
        uid = self._known[event.key] = new_id("dlv")
        event = held.within_limits(event, self._has_files)
        if held.unfetched(event) or event.may_be_abridged or event.conversation_id in self._held_conversations:
            held.hold(self._integration, uid, event)
            self._held_conversations.add(event.conversation_id)
        else:
            self.ready.append((uid, event))
        return self._intake(Status.QUEUED, event)

    def _intake(self, status: Status, event: Event) -> Intake:
        return Intake(status, None if event.key in self._commands else self._known[event.key])

    def _add_twin(self, uid: str, twin: Event) -> None:
        row = self._integration.held_events.filter(uid=uid).first()
        if row and not row.starts:
            held.add_twin(row, held.within_limits(twin, self._has_files))
            self.completed_by_twins.add(row.conversation_id)
            return
        body = (
            held.event_of(row).body if row else Message.objects.filter(uid=uid).values_list("body", flat=True).first()
        )
        if (
            body
            and twin.key not in self._commands
            and (missing := [part for part in twin.parts if not is_shown(part, body)])
        ):
            parts = [Remark(f"This belongs to {uid}, and came late"), *missing]
            key = _key_of_rest(twin)
            self.add(dataclasses.replace(twin, key=key, content="", parts=parts, has_twin=False, may_be_abridged=False))


def _note_stranger(integration: Integration, who: str) -> None:
    Integration.objects.filter(pk=integration.pk).update(last_ignored=one_line(_storable(who, 200)))


def _key_of_rest(event: Event) -> str:
    return f"{event.key}:rest"


def _is_wanted(integration: Integration, event: Event) -> bool:
    thread = event.thread or event.conversation_id
    if event.follows_thread:
        integration.threads.get_or_create(key=thread)
    return not event.needs_followed_thread or integration.threads.filter(key=thread).exists()


def _change_settings(integration: Integration, change: SettingsChange) -> None:
    logger.warning("Integration %s: %s Its %s follows.", integration, change.reason, " and ".join(change.values))
    settings = integration.settings | dict(change.values)
    Integration.objects.filter(pk=integration.pk).update(settings=settings, revision=integration.revision + 1)
    wakeups.announce(wakeups.INTEGRATIONS, [integration.pk])


def _release(integration: Integration, current: Any, conversation_id: str) -> None:
    rows = integration.held_events.filter(conversation_id=conversation_id).order_by("pk")
    _file(integration, current, held.take_ready(rows))


def _message_of(integration: Integration, uid: str, event: Event) -> Message:
    return Message(
        uid=uid,
        kind=Message.Kind.CHANNEL,
        from_address=integration.name,
        integration=integration,
        connector=integration.kind,
        event_key=event.key,
        conversation_id=event.conversation_id,
        body=event.body,
        reply_to=_delivery_answered(integration, event),
        attachment_ids=",".join(file.attachment_id for file in files_in(event.parts) if file.attachment_id),
        user=event.user,
        trigger=event.trigger,
        meta=dict(event.meta),
        reply_target=event.reply_target,
    )


def _delivery_answered(integration: Integration, event: Event) -> str | None:
    """Gives the delivery for which an agent made the post that the event replies to."""
    post = outbound.find_posted(integration, event.chat, event.answered_post) if event.answered_post else None
    return post.message.uid if post and post.is_from_an_agent and post.message else None


def _file(integration: Integration, current: Any, events: list[tuple[str, Event]]) -> None:
    events = [(uid, event) for uid, event in events if not operator_commands.release(integration, event)]
    if not events:
        return
    messages = [_message_of(integration, uid, event) for uid, event in events]
    address, target = _target(current)
    filing = Filing(Routes(targets=[target] if target else []))
    for message in messages:
        message.to_address = address
        if not target:
            filing.file_dead(message, Reason.NO_ROUTE)
        elif not filing.file(message, target):
            filing.file_dead(message, Reason.EMPTY_ROOM)
    filing.save()
    for message in messages:
        if message.attachment_ids:
            message.attachments.set(integration.attachments.filter(uid__in=message.attachment_ids.split(",")))
    integration.last_event_at = filing.now
    fast_sql.update([integration], "last_event_at")


def _target(current: Any) -> tuple[str, Agent | Room | None]:
    """Gives the target's address, and the target unless it has gone. A later holder of its name gets nothing."""
    if current.target_room_id:
        [room] = fast_sql.fetch(Room, id=[current.target_room_id])
        return room.address, room
    [agent] = fast_sql.fetch(Agent, id=[current.target_agent_id])
    return agent.address, None if agent.retired_at else agent


def _storable_event(event: Event) -> Event:
    event = msgspec.convert(_storable_json(msgspec.to_builtins(event)), Event)
    return dataclasses.replace(
        event,
        key=_storable(event.key),
        conversation_id=_storable(event.conversation_id),
        thread=_storable(event.thread),
        user=_storable(event.user, 200),
        trigger=_storable(event.trigger, 64),
        meta={_storable(key): _storable(value, limits.LABEL_CODE_POINTS) for key, value in event.meta.items()},
    )


def _storable(text: str, code_points: int = 512) -> str:
    """Mends a service's text so that it can be stored, since its sender cannot be asked to correct it."""
    return text[:code_points].replace("\0", "\ufffd").encode(errors="replace").decode()


def _storable_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_storable_json(key): _storable_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable_json(item) for item in value]
    return _storable(value, len(value)) if isinstance(value, str) else value
