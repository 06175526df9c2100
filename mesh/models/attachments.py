from typing import Self

from django.db import models
from django.utils import timezone

from mesh.models.messages import Message


class AttachmentQuerySet(models.QuerySet["Attachment"]):
    def kept(self) -> Self:
        """Leaves out the attachments that were erased."""
        return self.filter(erased_at=None)


class Attachment(models.Model):
    """A file that messages refer to. Its bytes are in Django's default storage."""

    uid = models.CharField("attachment id", max_length=32, unique=True)
    owner = models.ForeignKey("Agent", models.PROTECT, related_name="attachments")
    integration = models.ForeignKey(
        "Integration", models.PROTECT, null=True, related_name="attachments", help_text="If it came from a chat."
    )
    messages = models.ManyToManyField(Message, related_name="attachments")
    filename = models.TextField()
    content_type = models.TextField(blank=True)
    size = models.BigIntegerField()
    sha256 = models.CharField(max_length=64)
    stored_as = models.TextField(blank=True, help_text="Its name in storage; blank before the upload and once erased.")
    mismatched = models.BooleanField(default=False, help_text="The only bytes that came were not those declared.")
    created_at = models.DateTimeField(default=timezone.now)
    completed_at = models.DateTimeField(null=True)
    erased_at = models.DateTimeField(null=True)

    objects = AttachmentQuerySet.as_manager()

    def __str__(self) -> str:
        return self.uid
