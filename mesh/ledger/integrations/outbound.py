"""Tracks a recorded reply on its way out to the service. A try that may have arrived is looked up, never repeated.

`post_due_at` is when a pending reply next needs a hub process, and also the claim of the process that has it.
`post_started_at` is set before each try and cleared once the try is known to have had no effect.
"""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Min, QuerySet
from django.utils import timezone

from mesh.ledger.agents.lookup import successor
from mesh.ledger.db import wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import lifecycle
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.integrations import health
from mesh.models import Attempt, Delivery, Integration, Message, Settlement
from mesh.protocol.connectors import Outcome, Reply, ServiceError
from mesh.protocol.errors import TransitError
from mesh.protocol.limits import DAY

CLAIM_SECONDS = 20  # After this, a process that has not reported is taken to have died.
REPLIES_AT_ONCE = 4  # This holds for each integration, in each process.
RETRY_SECONDS = DAY
LONGEST_PAUSE_SECONDS = 300
FIRST_LOOK_SECONDS = 0.5
NEXT_LOOK_SECONDS = 4
LOOKING_SECONDS = 12  # A service may take this long to show a reply that it accepted.
_CONSIDERED = 100
_NOTED_ATTEMPTS = 10  # A day of the same line would hide the rest of the timeline.

Post = Settlement.Post


class Job(NamedTuple):
    """A reply that one hub process has claimed, to send it or to look for it."""

    pk: int
    claimed_until: datetime
    integration: Integration
    reply: Reply
    in_doubt: bool  # An earlier try may have arrived, so the job is to look for it.


def reply_to(message: Message, agent: str, text: str, mode: str) -> Reply:
    target = message.reply_target or {}
    return Reply(message.uid, message.event_key or "", message.conversation_id, message.user, target, agent, text, mode)


@atomic
def queue(settlement: Settlement) -> None:
    settlement.post = Post.PENDING
    settlement.post_queued_at = timezone.now()
    settlement.post_attempts = 0
    settlement.post_started_at = settlement.dismissed_at = None
    _put_off(settlement, "", 0)


def find_due(running: Collection[Job]) -> tuple[list[int], datetime | None]:
    """Gives the replies to claim now, and when the next falls due. Each conversation gets one at a time, in order."""
    now = timezone.now()
    due = _waiting().filter(post_due_at__lte=now).exclude(pk__in=[job.pk for job in running])
    chosen = []
    for integration in set(due.values_list("message__integration", flat=True).distinct()):
        busy = {job.reply.conversation_id for job in running if job.integration.pk == integration}
        oldest = due.filter(message__integration=integration).order_by("pk")[:_CONSIDERED]
        for pk, conversation in oldest.values_list("pk", "message__conversation_id"):
            if conversation not in busy and len(busy) < REPLIES_AT_ONCE:
                busy.add(conversation)
                chosen.append(pk)
    return chosen, _waiting().filter(post_due_at__gt=now).aggregate(at=Min("post_due_at"))["at"]


@atomic
def claim(pks: Collection[int]) -> list[Job]:
    """Claims those of these replies that no other process has claimed meanwhile."""
    now = timezone.now()
    still_due = _loaded().filter(pk__in=pks, post_due_at__lte=now, message__integration__paused=False).order_by("pk")
    return [job for settlement in still_due if (job := _claim(settlement, now))]


@atomic
def record_posted(job: Job) -> None:
    """Records that the reply arrived. That is true however late it is learnt, so it needs no claim."""
    settlement = _loaded().get(pk=job.pk)
    settlement.posted_at = timezone.now()
    _conclude(settlement, Post.POSTED, "")
    health.record_success(job.integration)


@atomic
def record_failure(job: Job, error: ServiceError) -> None:
    """Records a try that failed."""
    if not (settlement := _still_claimed(job)):
        return
    why = health.record_error(job.integration, error.message)
    if error.outcome is Outcome.REFUSED:
        _fail(settlement, why)
    elif error.outcome is Outcome.RETRY:
        _retry(settlement, why, error.wait)
    else:
        settlement.post_started_at = timezone.now()
        _note(settlement, f"{why} The post may have arrived.")
        _put_off(settlement, why, max(FIRST_LOOK_SECONDS, error.wait))


@atomic
def record_not_found(job: Job, error: ServiceError | None) -> None:
    """Records a look that did not find the reply. With an error, it is unknown whether the reply is there."""
    if not (settlement := _still_claimed(job)):
        return
    why = settlement.post_error or "The hub stopped during the post."
    is_final = _seconds_since(settlement.post_started_at) >= LOOKING_SECONDS
    if error and (is_final or error.outcome is Outcome.REFUSED):
        _conclude(settlement, Post.UNCERTAIN, health.record_error(job.integration, f"{why} {error.message}"))
    elif is_final:
        _retry(settlement, "The post did not arrive.", 0)
    else:
        _put_off(settlement, why, max(NEXT_LOOK_SECONDS, error.wait if error else 0))


@atomic
def repost(deliveries: list[Delivery], actor: str) -> list[Delivery]:
    """Sends an uncertain or failed reply again, on the operator's word."""
    settlement = _troubled(deliveries, "posted again")
    integration = settlement.message.integration
    if settlement.reply is None or not integration or integration.removed_at:
        why = "it has been erased" if settlement.reply is None else "its integration was removed"
        raise TransitError("conflict", f"The reply to {settlement.message} cannot be posted, as {why}; dismiss it.")
    queue(settlement)
    lifecycle.record_action(deliveries, "posted again", actor)
    return deliveries


@atomic
def dismiss(deliveries: list[Delivery], actor: str) -> list[Delivery]:
    """Takes an uncertain or failed reply off the operator's list. It keeps its outcome."""
    settlement = _troubled(deliveries, "dismissed")
    if not settlement.dismissed_at:
        settlement.dismissed_at = timezone.now()
        settlement.save(update_fields=["dismissed_at"])
        lifecycle.record_action(deliveries, "dismissed", actor)
    return deliveries


def is_troubled(settlement: Settlement | None) -> bool:
    return settlement is not None and settlement.post in (Post.UNCERTAIN, Post.FAILED)


def needing_attention() -> QuerySet[Settlement]:
    return Settlement.objects.filter(post__in=(Post.UNCERTAIN, Post.FAILED), dismissed_at=None)


@atomic
def abandon_replies(integration: Integration) -> None:
    for settlement in _loaded().filter(post=Post.PENDING, message__integration=integration):
        _give_up(settlement, "The integration was removed.")


def _waiting() -> QuerySet[Settlement]:
    return Settlement.objects.filter(post_due_at__isnull=False, message__integration__paused=False)


def _loaded() -> QuerySet[Settlement]:
    return Settlement.objects.select_related("message__integration", "agent").defer("message__body")


def _claim(settlement: Settlement, now: datetime) -> Job | None:
    message = settlement.message
    if settlement.reply is None or not message.integration:
        _give_up(settlement, "The reply was erased before it could be posted.")
        return None
    if not (in_doubt := settlement.post_started_at is not None):
        settlement.post_started_at = now
        settlement.post_error = ""
        settlement.post_attempts += 1
    settlement.post_due_at = claimed_until = now + timedelta(seconds=CLAIM_SECONDS)
    settlement.save()
    reply = reply_to(message, settlement.agent.address, settlement.reply, settlement.reply_mode)
    return Job(settlement.pk, claimed_until, message.integration, reply, in_doubt)


def _still_claimed(job: Job) -> Settlement | None:
    return _loaded().filter(pk=job.pk, post_due_at=job.claimed_until).first()


def _troubled(deliveries: list[Delivery], action: str) -> Settlement:
    message = deliveries[0].message
    settlement = _loaded().filter(message=message).first()
    if settlement and is_troubled(settlement):
        return settlement
    state = (
        f"The reply to {message} is {settlement.post}" if settlement and settlement.post else f"{message} has no reply"
    )
    raise TransitError("conflict", f"{state}; only an uncertain or failed post can be {action}.")


def _retry(settlement: Settlement, why: str, asked: float) -> None:
    if _seconds_since(settlement.post_queued_at) >= RETRY_SECONDS:
        _fail(settlement, f"{why} It was tried for a day.")
        return
    pause = max(asked, min(2 ** (settlement.post_attempts - 1), LONGEST_PAUSE_SECONDS))
    settlement.post_started_at = None
    if settlement.post_attempts <= _NOTED_ATTEMPTS:
        _note(settlement, f"{why} Trying again in {pause:.0f} s.")
    _put_off(settlement, why, pause)


def _put_off(settlement: Settlement, why: str, seconds: float) -> None:
    settlement.post_error = why
    settlement.post_due_at = timezone.now() + timedelta(seconds=seconds)
    settlement.save()
    wakeups.announce(wakeups.REPLIES, [settlement.pk])


def _give_up(settlement: Settlement, why: str) -> None:
    if settlement.post_started_at:
        _conclude(settlement, Post.UNCERTAIN, why)
    else:
        _fail(settlement, why)


def _fail(settlement: Settlement, why: str) -> None:
    _conclude(settlement, Post.FAILED, why)
    message = settlement.message
    agent = successor(settlement.agent)
    if not agent.retired_at:
        # A notice holds Transit's own words, so the service's are left to the operator.
        body = (
            f"Your reply to {message} could not be posted to {message.from_address}, and nobody has seen it. "
            "The delivery stays settled; tell your human, who can see why and post it again."
        )
        filing = Filing()
        filing.file_notice(Message.Kind.UNDELIVERABLE, agent, body, reply_to=message.uid)
        filing.save()


def _conclude(settlement: Settlement, outcome: Post, why: str) -> None:
    settlement.post = outcome
    settlement.post_error = why
    settlement.post_due_at = None
    settlement.save()
    if why:
        _note(settlement, f"{why} The post is {outcome}.")


def _note(settlement: Settlement, detail: str) -> None:
    replied = settlement.message.deliveries.filter(state=Delivery.State.REPLIED)
    Attempt.objects.bulk_create(Attempt(delivery=each, kind=Attempt.Kind.POST, detail=detail) for each in replied)


def _seconds_since(moment: datetime | None) -> float:
    return (timezone.now() - moment).total_seconds() if moment else 0
