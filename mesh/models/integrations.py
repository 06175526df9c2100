from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from mesh.models.agents import Agent
from mesh.models.rooms import Room


class IntegrationQuerySet(models.QuerySet["Integration"]):
    def current(self) -> Self:
        """Leaves out the integrations that were removed."""
        return self.filter(removed_at=None)


class Integration(models.Model):
    """A chat service or webhook whose events go to an agent or a room."""

    name = models.CharField(max_length=32)
    kind = models.CharField(max_length=32)
    target_agent = models.ForeignKey("Agent", models.PROTECT, null=True, related_name="integrations")
    target_room = models.ForeignKey("Room", models.PROTECT, null=True, related_name="integrations")
    instructions = models.TextField(blank=True)
    settings = models.JSONField(default=dict)
    secrets = models.TextField(blank=True, help_text="Encrypted.")
    revision = models.IntegerField(default=0, help_text="Goes up with each change, so that listeners restart.")
    cursor = models.JSONField(default=dict, help_text="How far its listener has read.")
    paused = models.BooleanField(default=False)

    listener = models.CharField(max_length=32, null=True, help_text="The hub process that holds the lease.")
    lease_until = models.DateTimeField(null=True)
    last_event_at = models.DateTimeField(null=True)
    last_error = models.TextField(blank=True)
    last_error_at = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    failing = models.BooleanField(default=False, help_text="Nothing has succeeded since the last error.")
    hearing_error = models.TextField(blank=True, help_text="Why it misses messages, for as long as it does.")
    last_ignored = models.TextField(blank=True, help_text="Who was last turned away by the allow-list.")
    last_refused_webhook = models.TextField(blank=True, help_text="Why a webhook was last refused.")

    operator_since = models.DateTimeField(null=True, help_text="When it got its operator's chat, if it has one.")
    operator_seq = models.BigIntegerField(null=True, help_text="The last of the operator's entries that it has seen.")
    next_news_at = models.DateTimeField(null=True, help_text="No news goes to the operator's chat before this.")

    created_at = models.DateTimeField(default=timezone.now)
    removed_at = models.DateTimeField(null=True)

    objects = IntegrationQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["name"], condition=Q(removed_at=None), name="one_integration_per_name"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def operator_chat(self) -> str:
        return self.settings.get("operator_chat", "")

    @property
    def target(self) -> Agent | Room | None:
        """Gives where its events go, or None if that agent or room has gone. A later namesake is not its target."""
        if self.target_room:
            return None if self.target_room.deleted_at else self.target_room
        return self.target_agent if self.target_agent and not self.target_agent.retired_at else None


class FollowedThread(models.Model):
    """A thread in which the bot was addressed, so that later replies there are heard."""

    integration = models.ForeignKey(Integration, models.CASCADE, related_name="threads", db_index=False)
    key = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["integration", "key"], name="one_row_per_thread")]

    def __str__(self) -> str:
        return self.key


class HeldEvent(models.Model):
    """An event that is not yet a message, since it or an earlier one of its conversation waits for its files."""

    integration = models.ForeignKey(Integration, models.CASCADE, related_name="held_events", db_index=False)
    uid = models.CharField("message id", max_length=16)
    key = models.TextField()
    conversation_id = models.TextField()
    event = models.JSONField()
    is_waiting = models.BooleanField(default=True, help_text="False once only an earlier event holds it back.")
    starts = models.IntegerField(default=0, help_text="How often a hub process has begun on its files.")
    due_at = models.DateTimeField(help_text="Until then it waits for its twin.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["integration", "key"], name="one_row_per_held_event")]

    def __str__(self) -> str:
        return self.uid


class Settlement(models.Model):
    """Who settled a channel message, and how. Its reply, if it has one, is an `OutboundPost`."""

    # One to one: this is what makes "settled once" true under any race.
    message = models.OneToOneField("Message", models.CASCADE, related_name="settlement")
    agent = models.ForeignKey("Agent", models.PROTECT, related_name="settlements")
    state = models.CharField(max_length=8, help_text="replied or handled")
    settled_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.message} {self.state} by {self.agent}"
