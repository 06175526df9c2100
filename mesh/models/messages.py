from django.db import models
from django.db.models import Q
from django.utils import timezone


class Chat(models.Model):
    """What two agents have said to each other, or what was said in a room, with the loop guard's count."""

    NOTICES = "notices"  # This is the key of the chat that holds the operator's notices about no other chat.

    key = models.CharField(max_length=48, primary_key=True)
    first = models.ForeignKey("Agent", models.CASCADE, null=True, related_name="+")
    second = models.ForeignKey("Agent", models.CASCADE, null=True, related_name="+")
    room = models.ForeignKey("Room", models.CASCADE, null=True, related_name="+")
    last_at = models.DateTimeField(default=timezone.now)
    streak = models.IntegerField(default=0)
    last_sender = models.CharField(max_length=20, blank=True)
    other_sender = models.CharField(max_length=20, blank=True)
    loop_stopped_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        if self.key == self.NOTICES:
            return "Notices"
        return str(self.room) if self.room_id else f"{self.first} and {self.second}"


def message_kinds() -> list[tuple[str, str]]:
    """Gives the choices through a function, so that a new kind needs no migration."""
    return Message.Kind.choices


class Message(models.Model):
    """One thing said, and the only copy of its body."""

    class Kind(models.TextChoices):
        DM = "dm", "direct"
        ROOM = "room", "room post"
        CHANNEL = "channel", "channel"
        UNDELIVERABLE = "undeliverable", "undeliverable notice"
        REQUEUED = "requeued", "requeued notice"
        ROOM_BACKLOG = "room.backlog", "backlog notice"
        ROOM_ADDED = "room.added", "added to a room"
        REQUEST_STALLED = "request.stalled", "stall notice"
        REQUEST_REMINDER = "request.reminder", "reminder of a request"
        REQUEST_CANCELLED = "request.cancelled", "request cancelled"
        EDIT_OVERLAP = "edit.overlap", "overlapping edit"
        CONTACT_REQUESTED = "contact.requested", "contact requested"
        CONTACT_ACCEPTED = "contact.accepted", "contact accepted"

    uid = models.CharField("message id", max_length=16)
    kind = models.CharField(max_length=20, choices=message_kinds)
    sender = models.ForeignKey("Agent", models.PROTECT, null=True, related_name="sent", db_index=False)
    from_address = models.CharField("from", max_length=65)
    to_address = models.CharField("to", max_length=65)
    body = models.TextField(null=True, help_text="Null once erased.")
    reply_to = models.CharField(max_length=16, null=True)
    attachment_ids = models.TextField(blank=True, help_text="Comma-separated, as the envelope shows them.")
    reply_by = models.DateTimeField(null=True, help_text="The deadline of a request.")
    final = models.BooleanField(default=True, help_text="False for a progress note.")
    wake = models.BooleanField(default=True, help_text="False if its sender made it quiet.")
    reason = models.CharField(max_length=16, blank=True, help_text="Of a stall notice.")
    key = models.CharField("idempotency key", max_length=36, null=True)
    digest = models.CharField(max_length=32, blank=True)
    sent_at = models.DateTimeField(default=timezone.now, help_text="By the sender's clock: the envelope's ts.")
    created_at = models.DateTimeField(default=timezone.now, help_text="By the hub's clock.")

    chat = models.ForeignKey(Chat, models.PROTECT, null=True, related_name="messages", db_index=False)
    aside_in = models.ForeignKey(
        Chat,
        models.PROTECT,
        null=True,
        related_name="asides",
        db_index=False,
        db_constraint=False,  # A chat is stored only once its own parties have said something.
        help_text="The room's chat or other pair's in which it was said, to or by the operator.",
    )
    room = models.ForeignKey("Room", models.PROTECT, null=True, related_name="messages", db_index=False)
    room_seq = models.BigIntegerField(null=True)

    integration = models.ForeignKey("Integration", models.PROTECT, null=True, related_name="messages", db_index=False)
    event_key = models.TextField(null=True)
    connector = models.CharField(max_length=32, blank=True)
    conversation_id = models.TextField(blank=True)
    user = models.TextField(blank=True)
    trigger = models.TextField(blank=True)
    meta = models.JSONField(null=True)
    reply_target = models.JSONField(null=True, help_text="What the connector needs to answer; null if it cannot.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["uid"], name="one_message_per_id"),
            models.UniqueConstraint(
                fields=["sender", "key"], condition=Q(key__isnull=False), name="one_message_per_key"
            ),
            models.UniqueConstraint(
                fields=["room", "room_seq"], condition=Q(room__isnull=False), name="one_post_per_number"
            ),
            models.UniqueConstraint(
                fields=["integration", "event_key"],
                condition=Q(integration__isnull=False),
                name="one_message_per_event",
            ),
        ]
        indexes = [
            models.Index(fields=["chat", "id"], name="chat_history"),
            models.Index(fields=["aside_in", "id"], condition=Q(aside_in__isnull=False), name="chat_asides"),
            models.Index(fields=["reply_to"], condition=Q(reply_to__isnull=False), name="answers"),
            models.Index(fields=["created_at"], condition=Q(body__isnull=False), name="bodies_to_erase"),
        ]

    def __str__(self) -> str:
        return self.uid

    @property
    def is_channel(self) -> bool:
        """Says whether it is an event from an integration, and so has a conversation, a user and the like."""
        return self.kind == Message.Kind.CHANNEL
