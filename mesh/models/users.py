from django.contrib.auth.models import AbstractUser
from django.db import models


class User(AbstractUser):
    """Somebody who may sign in to the admin."""


class SignInLink(models.Model):
    """A link that signs the operator in once."""

    token_hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"sign-in link until {self.expires_at:%H:%M}"
