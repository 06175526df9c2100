from typing import Self

from django.db import models
from django.utils import timezone


class RoomQuerySet(models.QuerySet["Room"]):
    def current(self) -> Self:
        """Leaves out the rooms that were deleted."""
        return self.filter(deleted_at=None)


class Room(models.Model):
    class Policy(models.TextChoices):
        OPEN = "open"
        INVITE = "invite"

    name = models.CharField(max_length=32)
    policy = models.CharField(max_length=8, choices=Policy.choices, default=Policy.OPEN.value)
    last_seq = models.BigIntegerField("posts", default=0)
    created_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True)

    objects = RoomQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["name"], condition=models.Q(deleted_at=None), name="one_room_per_name"),
        ]

    def __str__(self) -> str:
        return self.address

    @property
    def address(self) -> str:
        return f"#{self.name}"


class Membership(models.Model):
    class Notify(models.TextChoices):
        ALL = "all"
        QUIET = "quiet"
        MENTIONS = "mentions"
        NONE = "none"

    room = models.ForeignKey(Room, models.CASCADE, related_name="memberships", db_index=False)
    agent = models.ForeignKey("Agent", models.CASCADE, related_name="memberships")
    notify = models.CharField(max_length=8, choices=Notify.choices, default=Notify.ALL.value)
    missed_from = models.BigIntegerField(null=True, help_text="The first post that made no entry while it was away.")
    missed_only_quiet = models.BooleanField(default=False, help_text="None of those posts would have woken it.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["room", "agent"], name="one_membership_per_agent")]

    def __str__(self) -> str:
        return f"{self.agent} in {self.room}"
