from django.contrib.auth.models import AbstractUser
from django.db import models
from django.utils import timezone


class User(AbstractUser):
    """Somebody who may sign in to the admin."""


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
