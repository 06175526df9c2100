"""Erases what was said, wherever it was copied, once it is old enough. The deliveries stay as a record."""

import time
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from mesh.ledger.db import schema, search_index
from mesh.ledger.db.transactions import atomic, in_batches
from mesh.ledger.delivery import dead_letters, overlaps, wake_limit
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.integrations import inbound
from mesh.ledger.membership import consents, contacts
from mesh.ledger.messaging.attachments import files
from mesh.ledger.spawning import host_calls
from mesh.models import Attachment, Contact, Delivery, Message, OutboundPost
from mesh.protocol.adapters.connectors import PostKind

BATCH = 50
_UNFINISHED_UPLOAD_AGE = timedelta(days=1)
_CHECKPOINT_TRIES = 10
_CHECKPOINT_TIMEOUT_MS = 50
_CHECKPOINT_PAUSE_SECONDS = 0.1


def expire() -> None:
    """Gives up the mail and the contact requests that have waited too long, and forgets what has expired."""
    in_batches(dead_letters.expire_some)
    contacts.forget_stale_requests()
    wake_limit.forget_old_wakes()
    overlaps.forget_old_edits()
    inbound.release_stale()
    consents.forget_expired()
    # A command sees the setting as soon as it is made, but the tables come with the hub's next start.
    if settings.TRANSIT["oauth"] and schema.has_oauth_tables():
        from mesh.ledger.oauth import tokens

        tokens.prune()


def sweep(always_scrub: bool = False) -> dict[str, int]:
    """Erases all that is due, and says how many of each kind. It can be cut short, and run again."""
    now = timezone.now()
    cutoff = now - timedelta(days=settings.TRANSIT["retention_days"])
    bodies = Message.objects.filter(body__isnull=False)
    is_old = Q(message__isnull=False, message__body__isnull=True) | Q(message=None, created_at__lte=cutoff)
    # A post that only repeats a message goes with that message, even if it still waits.
    posts = OutboundPost.objects.filter(is_old, Q(due_at=None) | Q(kind=PostKind.MESSAGE), text__isnull=False)
    kept = Attachment.objects.kept()
    unfinished = kept.filter(completed_at=None, created_at__lt=now - _UNFINISHED_UPLOAD_AGE)
    carried = Exists(bodies.filter(attachments=OuterRef("pk")))

    erased: Counter[str] = Counter()
    for kind, due, erase in (
        ("messages", bodies.filter(created_at__lte=cutoff), _erase_messages),
        ("replies", posts, _erase_posts),
        ("notes", Contact.objects.filter(requested_at__lte=cutoff).exclude(note=""), _erase_notes),
        ("attachments", kept.filter(~carried, completed_at__lte=cutoff), _erase_attachments),
        ("uploads", unfinished, _erase_attachments),
    ):
        erased[kind] = _erase_all(due, erase)
    host_calls.forget_older_than(cutoff)
    if connection.vendor == "sqlite" and (always_scrub or erased.total()):
        _scrub_sqlite()
    _delete_files()  # This comes last, so that a storage that is down holds up nothing else.
    return dict(erased)


def _erase_all(due: QuerySet[Any], erase: Callable[[QuerySet[Any]], int]) -> int:
    """Erases in batches, which it finds without the lock. `erase` gets a query, so it skips what is no longer due."""
    erased = 0

    def erase_some() -> bool:
        nonlocal erased
        pks = list(due.values_list("pk", flat=True)[:BATCH])
        erased += erase(due.filter(pk__in=pks)) if pks else 0
        return len(pks) == BATCH

    in_batches(erase_some)
    return erased


@atomic
def _erase_messages(batch: QuerySet[Message]) -> int:
    pks = list(batch.values_list("pk", flat=True))
    # Without its body, mail that still waits can never be delivered.
    dead_letters.give_up(Delivery.objects.filter(message__in=pks), Reason.EXPIRED)
    messages = Message.objects.filter(pk__in=pks)
    _forget_reply_targets(pks)
    search_index.MESSAGES.forget(pks)
    # The digest would confirm a guess at the body.
    return messages.update(body=None, meta=None, key=None, digest="")


@atomic
def _erase_posts(batch: QuerySet[OutboundPost]) -> int:
    message_pks = list(batch.exclude(message=None).values_list("message", flat=True))
    search_index.POSTS.forget(batch.values_list("pk", flat=True))
    erased = batch.update(text=None, target=None)
    _forget_reply_targets(message_pks)
    return erased


def _forget_reply_targets(message_pks: list[int]) -> None:
    """Forgets where the answers to these messages go, unless a post may still need to know."""
    needed = Exists(OutboundPost.objects.filter(message=OuterRef("pk"), text__isnull=False))
    Message.objects.filter(~needed, pk__in=message_pks, reply_target__isnull=False).update(reply_target=None)


@atomic
def _erase_notes(batch: QuerySet[Contact]) -> int:
    return batch.update(note="")


@atomic
def _erase_attachments(batch: QuerySet[Attachment]) -> int:
    # `stored_as` is set even where no upload was recorded, since a crash may have come between storing and recording.
    return batch.update(erased_at=timezone.now(), stored_as=F("uid"), filename="", content_type="", sha256="")


def _delete_files() -> None:
    left = Attachment.objects.filter(erased_at__isnull=False).exclude(stored_as="")
    while names := dict(left.values_list("pk", "stored_as")[:BATCH]):
        for name in names.values():
            files.delete(name)
        _forget_files(list(names))


@atomic
def _forget_files(pks: list[int]) -> None:
    Attachment.objects.filter(pk__in=pks).update(stored_as="")


def _scrub_sqlite() -> None:
    """Rewrites the full-text indexes and empties the write-ahead log, which both keep copies of erased text."""
    for index in search_index.INDEXES:
        index.rewrite()
    if connection.in_atomic_block:
        return
    with connection.cursor() as cursor:
        [timeout] = cursor.execute("PRAGMA busy_timeout").fetchone()
        # Sends wait for as long as the checkpoint waits for a reader.
        cursor.execute(f"PRAGMA busy_timeout={_CHECKPOINT_TIMEOUT_MS}")
        try:
            for _ in range(_CHECKPOINT_TRIES):
                cursor.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
                is_busy, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                if not is_busy:
                    return
                time.sleep(_CHECKPOINT_PAUSE_SECONDS)
        finally:
            cursor.execute(f"PRAGMA busy_timeout={timeout}")
