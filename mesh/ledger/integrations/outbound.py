"""Tracks each post on its way out to a service. A try that may have arrived is looked up, never repeated.

`due_at` is when a pending post next needs a hub process, and also the claim of the process that has it.
`started_at` is set before each try and cleared once the try is known to have had no effect.
"""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Exists, Min, OuterRef, Q, QuerySet
from django.utils import timezone

from mesh.ledger.agents.lookup import successor
from mesh.ledger.db import wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import lifecycle
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.notices import Words
from mesh.ledger.integrations import health
from mesh.ledger.integrations.registry import connector_class
from mesh.models import Attempt, Delivery, Integration, Message, OutboundPost
from mesh.protocol.adapters.connectors import Outcome, Posted, PostKind, Reply, ServiceError
from mesh.protocol.errors import TransitError
from mesh.protocol.limits import DAY
from mesh.protocol.text import label

CLAIM_SECONDS = 20  # After this, a process that has not reported is taken to have died.
REPLIES_AT_ONCE = 4  # This holds for each integration, in each process.
RETRY_SECONDS = DAY
LONGEST_PAUSE_SECONDS = 300
FIRST_LOOK_SECONDS = 0.5
NEXT_LOOK_SECONDS = 4
LOOKING_SECONDS = 12  # A service may take this long to show a post that it accepted.
_GIVING_WAY = timedelta(seconds=30)  # News waits for a reply that the service has put off, while that is this new.
_CLOCKS_APART = timedelta(minutes=5)  # The hub's clock and the service's may differ by this much.
_NOTED_ATTEMPTS = 10  # A day of the same line would hide the rest of the timeline.
_NEWS = ""  # This is the conversation of the news in the operator's chat.
_CALLED = {PostKind.REPLY: "reply", PostKind.PROGRESS: "progress note"}

Post = OutboundPost.Outcome


class Job(NamedTuple):
    """A post that one hub process has claimed, to send it or to look for it."""

    pk: int
    claimed_until: datetime
    integration: Integration
    reply: Reply
    in_doubt: bool  # An earlier try may have arrived, so the job is to look for it.


def reply_of(post: OutboundPost) -> Reply:
    """Gives the post as its connector takes it."""
    asked = post.message if post.is_from_an_agent else None
    return Reply(
        delivery_id=asked.uid if asked else "",
        event_key=(asked.event_key or "") if asked else "",
        conversation_id=post.conversation_id,
        user=asked.user if asked else "",
        target=(asked.reply_target if asked else post.target) or {},
        agent=post.agent.address if post.agent else "",
        text=post.text or "",
        mode=post.reply_mode,
        kind=PostKind(post.kind),
        post_id=post.uid,
    )


@atomic
def queue(post: OutboundPost, seconds: float = 0) -> None:
    """Saves a new or troubled post, to be tried after so many seconds."""
    post.outcome = Post.PENDING
    post.queued_at = timezone.now()
    post.attempts = 0
    post.started_at = post.dismissed_at = None
    _put_off(post, "", seconds)


def find_due(running: Collection[Job]) -> tuple[list[int], datetime | None]:
    """Gives the posts to claim now, and when the next falls due. Each conversation gets one at a time, in order."""
    if not _waiting().exists():  # An idle hub asks often, and the query below is costly to build.
        return [], None
    now = timezone.now()
    due = _first_in_line().filter(due_at__lte=now).exclude(pk__in=[job.pk for job in running])
    chosen: list[int] = []
    for integration in set(due.order_by().values_list("integration", flat=True).distinct()):
        busy = {job.reply.conversation_id for job in running if job.integration.pk == integration}
        oldest = due.filter(integration=integration).exclude(conversation_id__in=busy).values_list("pk", flat=True)
        # The news has a place of its own, so a burst of it takes none from the replies.
        chosen += oldest.exclude(conversation_id=_NEWS)[: max(REPLIES_AT_ONCE - len(busy - {_NEWS}), 0)]
        chosen += oldest.filter(conversation_id=_NEWS)[:1]
    return chosen, _waiting().filter(due_at__gt=now).aggregate(at=Min("due_at"))["at"]


@atomic
def claim(pks: Collection[int]) -> list[Job]:
    """Claims those of these posts that no other process has claimed meanwhile."""
    now = timezone.now()
    still_due = _loaded(_first_in_line()).filter(pk__in=pks, due_at__lte=now)
    return [job for post in still_due if (job := _claim(post, now))]


@atomic
def record_posted(job: Job, posted: Posted) -> None:
    """Records that the post arrived. That is true however late it is learnt, so it needs no claim."""
    post = _loaded().get(pk=job.pk)
    post.posted_at = timezone.now()
    post.service_chat, post.service_id = label(posted.chat), label(posted.id)
    _conclude(post, Post.POSTED, "")
    if post.integration.operator_chat and posted.chat == post.integration.operator_chat:
        _hold_news(post.integration)
    health.record_success(job.integration)


@atomic
def record_failure(job: Job, error: ServiceError) -> None:
    """Records a try that failed."""
    if not (post := _still_claimed(job)):
        return
    why = health.record_error(job.integration, error.message)
    if error.outcome is Outcome.REFUSED:
        _fail(post, why)
    elif error.outcome is Outcome.RETRY:
        _retry(post, why, error.wait)
    else:
        post.started_at = timezone.now()
        _note(post, f"{why} The post may have arrived.")
        _put_off(post, why, max(FIRST_LOOK_SECONDS, error.wait))


@atomic
def record_not_found(job: Job, error: ServiceError | None) -> None:
    """Records a look that did not find the post. With an error, it is unknown whether the post is there."""
    if not (post := _still_claimed(job)):
        return
    why = post.error or "The hub stopped during the post."
    is_final = _seconds_since(post.started_at) >= LOOKING_SECONDS
    if error and (is_final or error.outcome is Outcome.REFUSED):
        _conclude(post, Post.UNCERTAIN, health.record_error(job.integration, f"{why} {error.message}"))
    elif is_final:
        _retry(post, "The post did not arrive.", 0)
    else:
        _put_off(post, why, max(NEXT_LOOK_SECONDS, error.wait if error else 0))


@atomic
def repost(deliveries: list[Delivery], actor: str) -> list[Delivery]:
    """Sends a message's uncertain or failed posts again, on the operator's word.

    Those that were dismissed stay as they are, unless there is no other.
    """
    troubled = _troubled(deliveries, "posted again")
    for post in [post for post in troubled if not post.dismissed_at] or troubled[-1:]:
        if post.text is None or post.integration.removed_at:
            why = "it has been erased" if post.text is None else "its integration was removed"
            raise TransitError("conflict", f"{_subject(post)} cannot be posted, as {why}; dismiss it.")
        queue(post)
    lifecycle.record_action(deliveries, "posted again", actor)
    return deliveries


@atomic
def dismiss(deliveries: list[Delivery], actor: str) -> list[Delivery]:
    """Takes a message's uncertain or failed posts off the operator's list. They keep their outcome."""
    troubled = [post.pk for post in _troubled(deliveries, "dismissed")]
    if OutboundPost.objects.filter(pk__in=troubled, dismissed_at=None).update(dismissed_at=timezone.now()):
        lifecycle.record_action(deliveries, "dismissed", actor)
    return deliveries


def needing_attention() -> QuerySet[OutboundPost]:
    """Gives the troubled posts that belong to a message. Any other shows only in its integration's health."""
    troubled = OutboundPost.objects.filter(outcome__in=(Post.UNCERTAIN, Post.FAILED), dismissed_at=None)
    return troubled.exclude(message=None)


def news_of(integration: Integration) -> QuerySet[OutboundPost]:
    """Gives what waits to be posted in the operator's chat, apart from responses to commands."""
    return integration.posts.filter(conversation_id=_NEWS, due_at__isnull=False)


def find_posted(integration: Integration, chat: str, id: str) -> OutboundPost | None:
    """Finds a post by the ids that its service gave it."""
    return integration.posts.filter(service_id=id, service_chat=chat).last()


@atomic
def abandon(posts: QuerySet[OutboundPost], why: str) -> None:
    for post in _loaded(posts).filter(due_at__isnull=False):
        _give_up(post, why)


def _waiting() -> QuerySet[OutboundPost]:
    return OutboundPost.objects.filter(due_at__isnull=False, integration__paused=False)


def _first_in_line() -> QuerySet[OutboundPost]:
    """Gives the pending posts that no earlier one of their conversation holds up, whichever process has that."""
    ahead = OutboundPost.objects.filter(
        due_at__isnull=False,
        integration=OuterRef("integration"),
        conversation_id=OuterRef("conversation_id"),
        pk__lt=OuterRef("pk"),
    )
    still_counting = Q(kind=PostKind.COUNT, attempts=0, due_at__gt=timezone.now(), started_at=None)
    return _waiting().filter(~Exists(ahead.exclude(still_counting)))


def _loaded(posts: QuerySet[OutboundPost] | None = None) -> QuerySet[OutboundPost]:
    posts = OutboundPost.objects.all() if posts is None else posts
    return posts.select_related("message", "integration", "agent").defer("message__body")


def _claim(post: OutboundPost, now: datetime) -> Job | None:
    if post.text is None:
        _give_up(post, "It was erased before it could be posted.")
        return None
    in_doubt = post.started_at is not None
    if post.is_news and not _prepare_news(post, in_doubt, now):
        return None
    if not in_doubt:
        post.started_at = now
        post.error = ""
        post.attempts += 1
    post.due_at = claimed_until = now + timedelta(seconds=CLAIM_SECONDS)
    post.save()
    reply = reply_of(post)
    return Job(post.pk, claimed_until, post.integration, reply, in_doubt)


def _prepare_news(post: OutboundPost, in_doubt: bool, now: datetime) -> bool:
    """Aims the post at the operator's chat, and says whether it may go now. Otherwise it is put off, or given up."""
    integration = post.integration
    if not integration.operator_chat:
        _give_up(post, "The integration has no operator's chat any more.")
        return False
    if not in_doubt:
        replies = integration.posts.filter(due_at__isnull=False).exclude(conversation_id=_NEWS)
        if replies.filter(queued_at__gt=now - _GIVING_WAY).exclude(error="").exists():
            _hold_news(integration)
        if integration.next_news_at and integration.next_news_at > now:
            # The clock may have been set back since.
            _put_off(post, post.error, min((integration.next_news_at - now).total_seconds(), _pace(integration)))
            Integration.objects.filter(pk=integration.pk).update(next_news_at=post.due_at)
            return False
        _hold_news(integration)
    if not (in_doubt and post.target):  # A look goes where the try went.
        since = (post.created_at - _CLOCKS_APART).timestamp()
        post.target = connector_class(integration.kind).news_target(integration.operator_chat, since)
    post.reply_mode = "root"
    return True


def _pace(integration: Integration) -> float:
    return connector_class(integration.kind).seconds_between_news(integration.operator_chat)


def _hold_news(integration: Integration) -> None:
    integration.next_news_at = timezone.now() + timedelta(seconds=_pace(integration))
    integration.save(update_fields=["next_news_at"])


def _still_claimed(job: Job) -> OutboundPost | None:
    return _loaded().filter(pk=job.pk, due_at=job.claimed_until).first()


def _troubled(deliveries: list[Delivery], action: str) -> list[OutboundPost]:
    message = deliveries[0].message
    posts = list(_loaded().filter(message=message))
    if troubled := [post for post in posts if post.is_troubled]:
        return troubled
    state = f"{_subject(posts[-1])} is {posts[-1].outcome}" if posts else f"{message} has no reply"
    raise TransitError("conflict", f"{state}; only an uncertain or failed post can be {action}.")


def _subject(post: OutboundPost) -> str:
    if post.is_from_an_agent:
        return f"The {_CALLED[PostKind(post.kind)]} to {post.message}"
    return f"The post of {post.message} in the operator's chat"


def _retry(post: OutboundPost, why: str, asked: float) -> None:
    if _seconds_since(post.queued_at) >= RETRY_SECONDS:
        _fail(post, f"{why} It was tried for a day.")
        return
    pause = max(asked, min(2 ** (post.attempts - 1), LONGEST_PAUSE_SECONDS))
    post.started_at = None
    if post.attempts <= _NOTED_ATTEMPTS:
        _note(post, f"{why} Trying again in {pause:.0f} s.")
    _put_off(post, why, pause)


def _put_off(post: OutboundPost, why: str, seconds: float) -> None:
    post.error = why
    post.due_at = timezone.now() + timedelta(seconds=seconds)
    post.save()
    wakeups.announce(wakeups.REPLIES, [post.pk])


def _give_up(post: OutboundPost, why: str) -> None:
    if post.started_at:
        _conclude(post, Post.UNCERTAIN, why)
    else:
        _fail(post, why)


def _fail(post: OutboundPost, why: str) -> None:
    _conclude(post, Post.FAILED, why)
    if not (post.is_from_an_agent and post.agent and post.message) or (agent := successor(post.agent)).retired_at:
        return
    # A notice holds Transit's own words, so the service's are left to the operator.
    settled = "The delivery stays settled" if post.kind == PostKind.REPLY else "It settled nothing"
    called = _CALLED[PostKind(post.kind)]
    body = Words.NOT_POSTED.fill(post=called, id=post.message, integration=post.message.from_address, settled=settled)
    filing = Filing()
    filing.file_notice(Message.Kind.UNDELIVERABLE, agent, body, reply_to=post.message.uid)
    filing.save()


def _conclude(post: OutboundPost, outcome: Post, why: str) -> None:
    post.outcome = outcome
    post.error = why
    post.due_at = None
    post.save()
    if why:
        _note(post, f"{why} The post is {outcome}.")


def _note(post: OutboundPost, detail: str) -> None:
    if not post.message:
        return
    if post.kind == PostKind.PROGRESS:
        detail = f"Progress note: {detail}"
    concerned = post.message.deliveries.filter(Q(state=Delivery.State.REPLIED) | Q(agent=post.agent_id))
    Attempt.objects.bulk_create(Attempt(delivery=each, kind=Attempt.Kind.POST, detail=detail) for each in concerned)


def _seconds_since(moment: datetime | None) -> float:
    return (timezone.now() - moment).total_seconds() if moment else 0
