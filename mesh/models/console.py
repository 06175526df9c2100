from django.db import models
from django.utils import timezone


class Submission(models.Model):
    """A form that was sent to the console. It is kept for a while, so that a second copy does nothing again."""

    key = models.CharField(max_length=64, primary_key=True, help_text="A keyed hash of all that was sent.")
    at = models.DateTimeField(default=timezone.now, db_index=True)
    outcome = models.TextField(
        null=True, help_text="Encrypted under a token that only the browser has. Null until it is done; empty once old."
    )

    def __str__(self) -> str:
        return f"submission at {self.at:%H:%M}"


class Dismissal(models.Model):
    """The operator has seen something that needs attention, and leaves it as it is until it happens again."""

    alert = models.CharField(max_length=40)
    subject = models.CharField(max_length=64, help_text="The pk of the row that the alert is about.")
    occurrence = models.TextField(help_text="What tells this time from the next, such as the moment it began.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["alert", "subject"], name="dismissal_once")]

    def __str__(self) -> str:
        return f"dismissal of {self.alert} {self.subject}"
