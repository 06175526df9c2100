"""Attachments, as far as sending is concerned."""

from django.conf import settings
from django.db.models import Q

from mesh.ledger.callers import require_permission
from mesh.models import Agent, Attachment, Message
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.text import quoted


def check_sendable(sender: Agent, uids: list[str]) -> None:
    require_permission(sender, "attachments")
    if len(uids) > (most := settings.TRANSIT["attachments_per_message"]):
        raise invalid(f"A message takes at most {most} attachments; send the others in another.")
    own = Attachment.objects.filter(Q(owner=sender) | Q(owner__merged_into=sender), uid__in=uids, erased_at=None)
    completed_at = dict(own.values_list("uid", "completed_at"))
    for uid in uids:
        if uid not in completed_at:
            raise TransitError("not_found", f"You have no attachment {quoted(uid)}; call upload_attachment first.")
        if not completed_at[uid]:
            raise TransitError("attachment_incomplete", f"{uid} is not complete; upload it, then complete it.")


def link(messages: list[Message]) -> None:
    """Records which attachments these newly saved messages carry."""
    for message in messages:
        message.attachments.set(Attachment.objects.filter(uid__in=message.attachment_ids.split(",")))
