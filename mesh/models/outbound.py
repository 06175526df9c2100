from django.db import models
from django.db.models import Q
from django.utils import timezone

from mesh.protocol.adapters.connectors import AGENTS_POSTS


class OutboundPost(models.Model):
    """Something that an integration posts to its service, and how that went."""

    class Outcome(models.TextChoices):
        PENDING = "pending"
        POSTED = "posted"
        UNCERTAIN = "uncertain"
        FAILED = "failed"

    uid = models.CharField(max_length=20, help_text="Marks it at the service. A reply has the id of its delivery.")
    kind = models.CharField(max_length=10, help_text="A PostKind.")
    integration = models.ForeignKey("Integration", models.PROTECT, related_name="posts", db_index=False)
    message = models.ForeignKey("Message", models.CASCADE, null=True, related_name="outbound_posts")
    agent = models.ForeignKey(
        "Agent",
        models.PROTECT,
        null=True,
        related_name="+",
        db_index=False,
        help_text="Whose delivery it is for, or whom it is about.",
    )
    conversation_id = models.TextField(blank=True, help_text="Empty for news in the operator's chat.")
    target = models.JSONField(null=True, help_text="Where it goes, unless that is its message's reply_target.")
    text = models.TextField(null=True, help_text="Null once erased.")
    reply_mode = models.CharField(max_length=8, blank=True)
    sender = models.CharField(max_length=65, blank=True, help_text="Of the messages that it shows or counts.")
    counted = models.IntegerField(default=0, help_text="How many messages a count stands for.")
    created_at = models.DateTimeField(default=timezone.now)

    outcome = models.CharField(max_length=10, choices=Outcome.choices, default=Outcome.PENDING.value)
    attempts = models.IntegerField(default=0)
    queued_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True, help_text="Set before a try, so that a crash reads as unknown.")
    error = models.TextField(blank=True)
    posted_at = models.DateTimeField(null=True)
    dismissed_at = models.DateTimeField(null=True)
    service_chat = models.TextField(blank=True, help_text="The service's id of the chat that it is in, if known.")
    service_id = models.TextField(blank=True, help_text="The service's id of it, if known.")

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["uid"], name="one_outbound_post_per_id")]
        # SQLite would search any whole index that starts with the integration for its few pending posts.
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="due_posts"),
            models.Index(
                fields=["integration", "conversation_id", "id"], condition=Q(due_at__isnull=False), name="posts_in_line"
            ),
            models.Index(fields=["agent", "kind"], name="posts_by_agent"),
            models.Index(fields=["outcome"], name="posts_by_outcome"),
            models.Index(fields=["service_id", "kind"], name="posts_by_service_id"),
            models.Index(fields=["created_at"], name="recent_posts"),
        ]

    def __str__(self) -> str:
        return self.uid

    @property
    def is_from_an_agent(self) -> bool:
        return self.kind in AGENTS_POSTS

    @property
    def is_news(self) -> bool:
        return not self.conversation_id

    @property
    def is_troubled(self) -> bool:
        return self.outcome in (OutboundPost.Outcome.UNCERTAIN, OutboundPost.Outcome.FAILED)


class OperatorCommand(models.Model):
    """An event in the operator's chat that commands. The row stays, so that a repeat of it does nothing."""

    integration = models.ForeignKey("Integration", models.CASCADE, related_name="commands", db_index=False)
    key = models.TextField()
    address = models.TextField(blank=True, help_text="To which it goes, as that was typed.")
    album = models.TextField(blank=True)
    event = models.JSONField(null=True, help_text="Set from when it has its files until it has been obeyed.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["integration", "key"], name="one_command_per_event")]
        indexes = [
            models.Index(fields=["integration", "id"], condition=Q(event__isnull=False), name="waiting_commands")
        ]

    def __str__(self) -> str:
        return self.key
