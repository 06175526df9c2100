from typing import Self

from django.db import models
from django.utils import timezone


class HostQuerySet(models.QuerySet["Host"]):
    def current(self) -> Self:
        """Leaves out the hosts that were revoked."""
        return self.filter(revoked_at=None)


class Host(models.Model):
    """A machine that is enrolled, or has a code to enrol with."""

    uid = models.CharField("host id", max_length=32, unique=True)
    name = models.CharField(max_length=32)
    operator = models.BooleanField(default=False, help_text="May act as the operator.")
    code_hash = models.CharField(max_length=64, null=True, unique=True)
    code_expires_at = models.DateTimeField(null=True)
    code_operator = models.BooleanField(default=False, help_text="Whoever uses the code becomes an operator host.")
    token_hash = models.CharField(max_length=64, null=True, unique=True)
    daemon_version = models.CharField(max_length=80, blank=True)
    features = models.TextField(null=True, help_text="Those of its daemon's last hello, with spaces between them.")
    spawning = models.JSONField(null=True, help_text="The `folders` and `harnesses` of its daemon's last hello.")
    # Names the daemon's current connection. The hub process that holds it keeps `seen_at` fresh.
    link = models.CharField(max_length=32, null=True)
    answered_link = models.CharField(max_length=32, null=True, help_text="The last link on which a daemon answered.")
    seen_at = models.DateTimeField(null=True)
    told_at = models.DateTimeField(null=True, help_text="When it last told all its agents' names.")
    duplicated_at = models.DateTimeField(null=True, help_text="When a second daemon last came with its token.")
    duplicated_since = models.DateTimeField(null=True, help_text="When that daemon first came.")
    # The last name change taken from the daemon's spool. Applying an older one again would undo later ones.
    spool = models.CharField(max_length=80, blank=True)
    spool_position = models.BigIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    enrolled_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    objects = HostQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["name"], condition=models.Q(revoked_at=None), name="one_host_per_name"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        if not self.enrolled_at:
            return "invited"
        return "connected" if self.link else "offline"
