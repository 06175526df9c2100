from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone


class RequestQuerySet(models.QuerySet["Request"]):
    def open(self) -> Self:
        return self.filter(state=Request.State.OPEN)


class Request(models.Model):
    """A direct message whose sender is to learn what became of it. Its deadline is the message's `reply_by`."""

    class State(models.TextChoices):
        OPEN = "open"
        ANSWERED = "answered"
        EXPIRED = "expired"
        CANCELLED = "cancelled"
        DEAD = "dead"

    message = models.OneToOneField("Message", models.CASCADE, related_name="request")
    asker = models.ForeignKey("Agent", models.PROTECT, related_name="requests_sent", db_index=False)
    recipient = models.ForeignKey(
        "Agent",
        models.PROTECT,
        null=True,
        related_name="requests_to_answer",
        db_index=False,
        help_text="Null while its message is in no inbox.",
    )
    parent = models.ForeignKey(
        "self", models.SET_NULL, null=True, related_name="children", help_text="What its asker was working on."
    )
    state = models.CharField(max_length=9, choices=State.choices, default=State.OPEN.value)
    answer = models.ForeignKey("Message", models.PROTECT, null=True, related_name="+", db_index=False)
    reported = models.CharField(max_length=80, blank=True, help_text="Why it has stalled so far, comma-separated.")

    opened_at = models.DateTimeField(default=timezone.now)
    check_at = models.DateTimeField(null=True, help_text="No notice can be due before this. Null once it is closed.")
    progress_at = models.DateTimeField(null=True, help_text="When its latest progress note came.")
    reminded_at = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)

    objects = RequestQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["asker", "state"], name="requests_by_asker"),
            models.Index(fields=["recipient", "state"], name="requests_by_recipient"),
            models.Index(fields=["check_at"], condition=Q(check_at__isnull=False), name="requests_to_check"),
            models.Index(fields=["state", "id"], name="requests_by_state"),
            models.Index(fields=["state", "closed_at"], name="requests_by_end"),
            models.Index(fields=["opened_at"], name="requests_by_start"),
        ]

    def __str__(self) -> str:
        return self.message.uid

    @property
    def is_unanswered(self) -> bool:
        """Says whether an answer would count, on time or late."""
        return self.state in (Request.State.OPEN, Request.State.EXPIRED)

    @property
    def reasons(self) -> list[str]:
        """Lists the reasons that its asker has been told, in that order."""
        return self.reported.split(",") if self.reported else []
