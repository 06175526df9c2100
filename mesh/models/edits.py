from datetime import timedelta
from typing import Self

from django.db import models
from django.utils import timezone

from mesh.protocol import limits


class Edit(models.Model):
    """An agent has written a file of a repository."""

    agent = models.ForeignKey("Agent", models.CASCADE, related_name="edits")
    file = models.CharField(max_length=32, db_index=True, help_text="A digest of the first commit and the path.")
    path = models.TextField()
    branch = models.TextField(blank=True)
    at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.agent} in {self.path}"


class OverlapQuerySet(models.QuerySet["Overlap"]):
    def recent(self) -> Self:
        return self.filter(at__gt=timezone.now() - timedelta(seconds=limits.OVERLAP_SECONDS))


class Overlap(models.Model):
    """An agent has been told that another edits the same file. The other has a row of its own."""

    agent = models.ForeignKey("Agent", models.CASCADE, related_name="overlaps")
    other = models.ForeignKey("Agent", models.CASCADE, related_name="+")
    file = models.CharField(max_length=32)
    at = models.DateTimeField()

    objects = OverlapQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.agent} and {self.other}"
