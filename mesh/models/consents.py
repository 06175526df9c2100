import uuid
from typing import Self

from django.db import models
from django.utils import timezone


class ConsentQuerySet(models.QuerySet["Consent"]):
    def current(self) -> Self:
        return self.filter(expires_at__gt=timezone.now(), guest__retired_at=None)


class Consent(models.Model):
    """An operator's leave for one OAuth client to act as one guest. No code or token is good without it.

    It has no foreign key into django-oauth-toolkit's tables, which exist only once OAuth has been on.
    """

    uid = models.CharField("consent id", max_length=20, unique=True)
    guest = models.ForeignKey("Agent", models.CASCADE, related_name="consents")
    client_id = models.CharField(max_length=255)
    client_name = models.CharField(max_length=255, help_text="The client's own words, when the operator consented.")
    redirect_uri = models.TextField()
    given_by = models.CharField(max_length=150)

    code_hash = models.CharField(max_length=64, unique=True)
    token_family = models.UUIDField(default=uuid.uuid4, unique=True, help_text="That of all its refresh tokens.")

    created_at = models.DateTimeField(default=timezone.now)
    renewed_at = models.DateTimeField(null=True, help_text="When the client last got tokens.")
    expires_at = models.DateTimeField(help_text="When its code expires, and then its newest refresh token.")

    objects = ConsentQuerySet.as_manager()

    def __str__(self) -> str:
        return self.client_name
