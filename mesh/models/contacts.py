from typing import Self

from django.db import models
from django.utils import timezone


class ContactQuerySet(models.QuerySet["Contact"]):
    def accepted(self) -> Self:
        """Keeps the requests that made two agents contacts."""
        return self.filter(state=Contact.State.ACCEPTED)


class Contact(models.Model):
    """A request to exchange direct messages; once accepted, it holds both ways."""

    class State(models.TextChoices):
        PENDING = "pending"
        ACCEPTED = "accepted"
        REJECTED = "rejected"

    uid = models.CharField("request id", max_length=16, unique=True)
    requester = models.ForeignKey("Agent", models.CASCADE, related_name="requests_made", db_index=False)
    addressee = models.ForeignKey("Agent", models.CASCADE, null=True, related_name="requests_received")
    address = models.CharField(max_length=65, help_text="As it was asked for; there may be nobody behind it.")
    note = models.TextField(blank=True)
    state = models.CharField(max_length=8, choices=State.choices, default=State.PENDING.value)
    shown = models.BooleanField(default=True, help_text="False where it only seems pending, to the requester.")
    requested_at = models.DateTimeField(default=timezone.now)
    decided_at = models.DateTimeField(null=True)

    objects = ContactQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["requester", "addressee"], name="one_request_per_pair")]

    def __str__(self) -> str:
        return f"{self.requester} to {self.address}"


class Block(models.Model):
    blocker = models.ForeignKey("Agent", models.CASCADE, related_name="blocks_made", db_index=False)
    blocked = models.ForeignKey("Agent", models.CASCADE, null=True, related_name="blocks_received")
    address = models.CharField(max_length=65, help_text="As it was given; there may be nobody behind it.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["blocker", "blocked"], name="one_block_per_pair")]

    def __str__(self) -> str:
        return f"{self.blocker} blocks {self.address}"
