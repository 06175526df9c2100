from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from mesh.models.agents import Agent


class DeliveryQuerySet(models.QuerySet["Delivery"]):
    def received_by(self, agent: Agent) -> Self:
        """Keeps the agent's deliveries, with those that were closed under an agent that it took over."""
        return self.filter(Q(agent=agent) | Q(agent__merged_into=agent))

    def unrouted(self, host_name: str = "") -> Self:
        """Keeps those that wait for the hub to learn of their address, on this host or on any."""
        waiting = self.filter(open=True, agent=None)
        return waiting.filter(message__to_address__endswith=f"@{host_name}") if host_name else waiting


class Delivery(models.Model):
    """One message in one agent's inbox. One that has reached no inbox, dead or unrouted, has neither agent nor seq."""

    class State(models.TextChoices):
        QUEUED = "queued"
        INJECTED = "injected"
        READ = "read"
        REPLIED = "replied"
        HANDLED = "handled"
        DEAD = "dead"

    message = models.ForeignKey("Message", models.CASCADE, related_name="deliveries", db_index=False)
    agent = models.ForeignKey("Agent", models.PROTECT, null=True, related_name="deliveries", db_index=False)
    seq = models.BigIntegerField(null=True)
    state = models.CharField(max_length=8, choices=State.choices, default=State.QUEUED.value)
    open = models.BooleanField(default=True)
    reason = models.CharField(max_length=64, blank=True, help_text="Why it is dead, or was last put off.")
    answer_in_room = models.BooleanField(default=False, help_text="The recipient may not write to the sender.")
    wake = models.BooleanField(default=True, help_text="False if it is quiet for this recipient.")

    due_at = models.DateTimeField(null=True, help_text="When to inject it; null if it needs no first injection.")
    remind_at = models.DateTimeField(null=True, help_text="When to inject an unsettled channel delivery again.")
    attempts = models.IntegerField("failed attempts", default=0)
    injections = models.IntegerField(default=0)

    queued_at = models.DateTimeField(default=timezone.now)
    pushed_at = models.DateTimeField(null=True, help_text="Since when an adapter has had it without answering.")
    injected_at = models.DateTimeField(null=True, help_text="The first time.")
    reminded_at = models.DateTimeField(null=True)
    read_at = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)
    dismissed_at = models.DateTimeField(null=True, help_text="When a dead letter stopped asking for attention.")

    objects = DeliveryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "deliveries"
        constraints = [
            models.UniqueConstraint(fields=["agent", "seq"], name="one_entry_per_number"),
            models.UniqueConstraint(fields=["message", "agent"], name="one_entry_per_recipient"),
        ]
        # Each holds only the few rows that are still in play, however large the ledger grows.
        indexes = [
            models.Index(fields=["agent", "seq"], condition=Q(open=True), name="open_entries"),
            models.Index(fields=["agent", "seq"], condition=Q(due_at__isnull=False), name="due_entries"),
            models.Index(fields=["agent", "remind_at"], condition=Q(remind_at__isnull=False), name="reminders"),
            models.Index(fields=["id"], condition=Q(state="dead"), name="dead_letters"),
            models.Index(
                fields=["state", "id"], condition=Q(state="handled") | Q(state="replied"), name="handled_entries"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.message} to {self.recipient}"

    @property
    def recipient(self) -> str:
        return self.agent.address if self.agent else self.message.to_address


class Attempt(models.Model):
    """A line of a delivery's timeline. The plain path, from queued to injected, writes none."""

    class Kind(models.TextChoices):
        HOLD = "hold"
        REFUSAL = "refusal"
        REMINDER = "reminder"
        POST = "post"
        ACTION = "action"
        DEAD = "dead"  # These two keep how it had ended before a requeue.
        HANDLED = "handled"

    delivery = models.ForeignKey(Delivery, models.CASCADE, related_name="timeline")
    kind = models.CharField(max_length=8, choices=Kind.choices)
    detail = models.TextField(blank=True)
    actor = models.CharField(max_length=150, blank=True, help_text="Who did it, for an action.")
    at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}"


class Wake(models.Model):
    """A wake that another agent caused, kept for an hour while there is a wake limit."""

    agent = models.ForeignKey("Agent", models.CASCADE, related_name="wakes", db_index=False)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["agent", "at"], name="recent_wakes")]

    def __str__(self) -> str:
        return f"{self.agent} at {self.at}"
