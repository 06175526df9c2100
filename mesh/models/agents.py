from typing import Self

from django.db import models
from django.utils import timezone

from mesh.protocol.tools import PERMISSIONS


class AgentQuerySet(models.QuerySet["Agent"]):
    def current(self) -> Self:
        """Leaves out the agents that were released, revoked or merged into another."""
        return self.filter(retired_at=None)

    def set_offline(self) -> None:
        """Every way of going offline but a daemon's own word comes through here."""
        now = timezone.now()
        self.exclude(attention="").update(attention="", detail="", attention_since=now)
        self.exclude(status=Agent.Status.OFFLINE).update(
            status=Agent.Status.OFFLINE, push=False, since=now, seen_at=now
        )

    def guests(self) -> Self:
        """Keeps the agents that have a token and no daemon."""
        return self.filter(kind=Agent.Kind.GUEST)


class Agent(models.Model):
    """An inbox, with everything that follows it through a rename."""

    class Kind(models.TextChoices):
        FLEET = "fleet"
        GUEST = "guest"
        OPERATOR = "operator"

    class Status(models.TextChoices):
        IDLE = "idle"
        BUSY = "busy"
        OFFLINE = "offline"

    class Attention(models.TextChoices):
        BLOCKED = "blocked"
        FAILED = "failed"

    NAMED_AUTOMATICALLY = "auto"  # This is the `named_by` of an agent whose name nobody chose.
    PRESENCE_FIELDS = ("status", "attention", "detail", "since", "attention_since", "push", "seen_at")

    uid = models.CharField("agent id", max_length=80)
    kind = models.CharField(max_length=8, choices=Kind.choices, default=Kind.FLEET.value)
    host = models.ForeignKey("Host", models.PROTECT, null=True, related_name="agents")
    address = models.CharField(max_length=65)
    named_by = models.CharField(max_length=16, blank=True)
    # The hub has changed the name. Until the daemon confirms the change, the name that it reports is ignored.
    overridden = models.BooleanField(default=False)

    changed_at = models.FloatField(default=0, help_text="Its daemon's stamp on the last change of name or session.")
    session_id = models.TextField(blank=True, help_text="The session that played it last.")
    asked_name = models.TextField(blank=True, help_text="The name that this session registered with.")
    last_seq = models.BigIntegerField(default=0)
    bookmark = models.BigIntegerField(default=0)

    status = models.CharField(max_length=8, choices=Status.choices, default=Status.OFFLINE.value)
    attention = models.CharField(max_length=8, choices=Attention.choices, blank=True)
    detail = models.CharField(max_length=200, blank=True, help_text="Its adapter's words on what needs attention.")
    since = models.DateTimeField(default=timezone.now, help_text="When its status or attention last changed.")
    attention_since = models.DateTimeField(default=timezone.now, help_text="When its attention last changed.")
    push = models.BooleanField(default=False, help_text="An adapter is there to take deliveries.")
    session_ended = models.BooleanField(default=False, help_text="Its daemon said so; the host is not merely away.")
    started = models.BooleanField(default=False, help_text="When last reported, it ran in a window of Transit's.")
    harness = models.CharField(max_length=32, blank=True)
    cwd = models.TextField("folder", blank=True)
    title = models.TextField(blank=True)
    repo = models.TextField(blank=True, help_text="The name of its repository's main folder.")
    branch = models.TextField(blank=True)
    seen_at = models.DateTimeField(default=timezone.now)

    token_hash = models.CharField(max_length=64, null=True, unique=True)
    granted = models.CharField("permissions", max_length=200, blank=True, help_text="A guest's, comma-separated.")
    listed = models.BooleanField(default=False, help_text="In the public directory.")

    created_at = models.DateTimeField(default=timezone.now)
    retired_at = models.DateTimeField(null=True)
    merged_into = models.ForeignKey("self", models.PROTECT, null=True, related_name="merged")

    objects = AgentQuerySet.as_manager()

    class Meta:
        constraints = [
            # Daemons choose their agents' ids, so one host's choice must not collide with another's.
            models.UniqueConstraint(fields=["uid", "host"], name="one_agent_per_id"),
            models.UniqueConstraint(
                fields=["address"], condition=models.Q(retired_at=None), name="one_agent_per_address"
            ),
        ]

    def __str__(self) -> str:
        return self.address

    @property
    def name(self) -> str:
        return self.address.partition("@")[0]

    @property
    def host_name(self) -> str:
        return self.address.partition("@")[2]

    # These three are for showing an agent. What it may learn or do is decided in `mesh.ledger.agents.visibility`.

    @property
    def is_fleet(self) -> bool:
        return self.kind == Agent.Kind.FLEET

    @property
    def is_guest(self) -> bool:
        return self.kind == Agent.Kind.GUEST

    @property
    def is_operator(self) -> bool:
        return self.kind == Agent.Kind.OPERATOR

    @property
    def has_window(self) -> bool:
        """Says whether it is a started agent that runs, and so can be stopped and has a screen."""
        return self.started and self.status != Agent.Status.OFFLINE

    @property
    def permissions(self) -> list[str]:
        """Lists what the operator has granted. `visibility.permissions_of` says what the agent holds."""
        return [name for name in PERMISSIONS if name in self.granted.split(",")]


class Alias(models.Model):
    """A former address, which forwards until somebody takes it."""

    address = models.CharField(max_length=65, unique=True)
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="aliases")

    class Meta:
        verbose_name_plural = "aliases"

    def __str__(self) -> str:
        return self.address
