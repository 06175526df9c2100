"""Holds an event back while its files are fetched, and later events of its conversation behind it.

A held event is committed, so its service can be answered at once and a crash loses nothing. It becomes a message only
when each of its files is an attachment or has a reason why not, so no agent sees a message change.
"""

import dataclasses
import itertools
from collections.abc import Iterable
from datetime import timedelta

import msgspec
from django.conf import settings
from django.utils import timezone
from msgspec import structs

from mesh.ledger.db import wakeups
from mesh.models import HeldEvent, Integration
from mesh.protocol.adapters.connectors import Event
from mesh.protocol.adapters.content import File, files_in, with_files_changed

TWIN_SECONDS = 3


def event_of(row: HeldEvent) -> Event:
    return msgspec.convert(row.event, Event)


def unfetched(event: Event) -> dict[int, File]:
    """Gives the files that are still to be fetched, by their place among the event's files."""
    files = enumerate(files_in(event.parts))
    return {place: file for place, file in files if not file.attachment_id and not file.problem}


def within_limits(event: Event, can_fetch: bool) -> Event:
    """Gives each file that need not even be tried its reason."""
    most = settings.TRANSIT["attachments_per_message"]
    taken = itertools.count(1)

    def judged(file: File) -> File:
        if file.problem:
            return file
        if not can_fetch or not file.source:
            return structs.replace(file, problem="The service does not say where it is.")
        if problem := problem_with_size(file.size):
            return structs.replace(file, problem=problem)
        if next(taken) > most:
            return structs.replace(file, problem=f"A message takes at most {most} attachments.")
        return file

    return dataclasses.replace(event, parts=with_files_changed(event.parts, judged))


def problem_with_size(size: int) -> str:
    largest = settings.TRANSIT["attachment_bytes"]
    return f"It is larger than the limit of {largest:,} bytes." if size > largest else ""


def hold(integration: Integration, uid: str, event: Event) -> HeldEvent:
    row = HeldEvent(integration=integration, uid=uid, key=event.key, conversation_id=event.conversation_id)
    _keep(row, event, TWIN_SECONDS if event.may_be_abridged else 0)
    wakeups.announce(wakeups.HELD_EVENTS, [integration.pk])
    return row


def add_twin(row: HeldEvent, twin: Event) -> None:
    """Keeps the fuller of an event's two forms. Call it only before the first one's files are being fetched."""
    event = event_of(row)
    if len(twin.body) > len(event.body) or not twin.may_be_abridged:
        _keep(row, max(twin, event, key=lambda each: len(each.body)))
        wakeups.announce(wakeups.HELD_EVENTS, [row.integration_id])


def change_files(row: HeldEvent, changed: dict[int, File]) -> None:
    """Records what has become of some of its files, by their place."""
    event, places = event_of(row), itertools.count()
    parts = with_files_changed(event.parts, lambda file: changed.get(next(places), file))
    _keep(row, dataclasses.replace(event, parts=parts))


def give_up(row: HeldEvent, problem: str) -> None:
    files = unfetched(event_of(row))
    change_files(row, {place: structs.replace(file, problem=problem) for place, file in files.items()})


def take_ready(rows: Iterable[HeldEvent]) -> list[tuple[str, Event]]:
    """Deletes those of the rows that wait for nothing, and gives their ids and events in order."""
    ready: list[HeldEvent] = []
    waiting: set[str] = set()
    for row in rows:
        if row.conversation_id in waiting or row.is_waiting:
            waiting.add(row.conversation_id)
        else:
            ready.append(row)
    HeldEvent.objects.filter(pk__in=[row.pk for row in ready]).delete()
    return [(row.uid, event_of(row)) for row in ready]


def _keep(row: HeldEvent, event: Event, wait_seconds: float = 0) -> None:
    row.event = msgspec.to_builtins(event)
    row.is_waiting = bool(wait_seconds or unfetched(event))
    row.due_at = timezone.now() + timedelta(seconds=wait_seconds)
    row.save()
