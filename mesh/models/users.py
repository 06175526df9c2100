from collections.abc import Iterator
from typing import Any

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.utils import timezone


class User(AbstractUser):
    """Somebody who may sign in to the admin."""

    OPERATOR = "operator"  # A sign-in link signs in as the user of this name.

    sign_outs = models.IntegerField(default=0, help_text="How often all of the user's sessions have been ended.")

    def save(self, *arguments: Any, **options: Any) -> None:
        """Disabling a user ends their sessions and links for good. Django alone would only suspend them.

        Enabling ends the sessions too, in case the user was disabled by a query or by an earlier release.
        """
        stored = User.objects.filter(pk=self.pk)
        if self.pk and stored.exclude(is_active=self.is_active).update(sign_outs=models.F("sign_outs") + 1):
            self.refresh_from_db(fields=["sign_outs"])
            if self.username == self.OPERATOR and not self.is_active:
                SignInLink.objects.all().delete()
        super().save(*arguments, **options)

    def get_session_auth_hash(self) -> str:
        """Django ends a session whose stored hash differs from this one."""
        return self._with_sign_outs(super().get_session_auth_hash())

    def get_session_auth_fallback_hash(self) -> Iterator[str]:
        """Gives the same under each former secret key."""
        return map(self._with_sign_outs, super().get_session_auth_fallback_hash())

    def _with_sign_outs(self, of_password: str) -> str:
        return f"{of_password}-{self.sign_outs}" if self.sign_outs else of_password


class SignInLink(models.Model):
    """A link that signs the operator in once."""

    token_hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"sign-in link until {self.expires_at:%H:%M}"


class SignInFailure(models.Model):
    """A recent try with a password. It is recorded before the check, and removed if the password is right."""

    username_hash = models.CharField(max_length=64, help_text="Hashed, since people mistype passwords into the name.")
    client = models.CharField(max_length=64)
    at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"failed sign-in from {self.client}"
