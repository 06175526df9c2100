from django.db import models


class TrafficSlot(models.Model):
    """What happened in one stretch of time, summed up so that a plot reads a few rows of any ledger."""

    seconds = models.IntegerField(help_text="Its length.")
    start = models.BigIntegerField(help_text="Unix time.")
    counts = models.JSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["seconds", "start"], name="one_slot_per_stretch")]

    def __str__(self) -> str:
        return f"{self.seconds} s from {self.start}"


class TrafficCursor(models.Model):
    """The one row that says how far the ledger has been summed up, and the totals up to there."""

    revision = models.BigIntegerField(default=0)
    message = models.BigIntegerField(default=0)
    delivery = models.BigIntegerField(default=0)
    attempt = models.BigIntegerField(default=0)
    counts = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"up to message {self.message}"


class AwaitedInjection(models.Model):
    """A delivery that the cursor passed before it was injected, so that its latency is yet to be counted."""

    delivery = models.BigIntegerField(primary_key=True)

    def __str__(self) -> str:
        return f"delivery {self.delivery}"
