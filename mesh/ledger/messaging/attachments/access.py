"""Decides who may add, send and fetch an attachment. Its bytes are in `files`."""

import contextlib
import re
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Sum
from django.utils import timezone
from django.utils.crypto import salted_hmac

from mesh.ledger.agents.callers import Caller, find_caller, tool_handler
from mesh.ledger.agents.lookup import operator, own_pks, successor
from mesh.ledger.agents.visibility import Right, may, require_permission
from mesh.ledger.db.transactions import atomic
from mesh.ledger.messaging.attachments import tickets
from mesh.models import Agent, Attachment, Delivery, Integration, Message
from mesh.protocol.adapters.content import File
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.ids import new_id, timestamp
from mesh.protocol.text import DIRECTION_CONTROLS, one_line, quoted

ATTACHMENTS_PER_AGENT = 10_000
_FILENAME_CODE_POINTS = 255
# A daemon puts the path of its own copy in place of this.
_OWN_CERTIFICATE = "To trust the hub at this url, give curl --cacert with the hub-certificate.pem from its operator."
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}", re.ASCII)


@tool_handler
@atomic
def upload_attachment(
    agent: Agent, filename: str, size: int, sha256: str, content_type: str | None = None, message_id: str | None = None
) -> dict[str, Any]:
    """Declares a file. With the same `message_id` it is the same attachment, so that a retried send is the same."""
    _check_size(size)
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        raise invalid("The argument sha256 must be 64 hex digits; give what sha256sum prints for the file.")
    described = {"filename": _plain_name(filename), "content_type": _media_type(content_type)}
    uid = _repeatable_id(message_id, size, sha256, described["filename"]) if message_id else new_id("att")
    attachment = _owned_by(agent).filter(uid=uid).first()
    if not attachment or not attachment.stored_as:
        _check_quota(agent, size, besides=uid)
    if not attachment:
        if Attachment.objects.filter(uid=uid).exists():  # That one was erased, or is another agent's.
            uid = new_id("att")
        attachment = Attachment.objects.create(uid=uid, owner=agent, size=size, sha256=sha256, **described)
    elif not attachment.completed_at:  # With a new url, it counts against the quota again.
        attachment.created_at = timezone.now()
        attachment.save(update_fields=["created_at"])
    link = _link(tickets.UPLOAD.issue(uid, size))
    return {"attachment_id": uid, **link, "completed": attachment.completed_at is not None}


@atomic
def declare_from_browser(filename: str, size: int) -> Attachment:
    """Declares a file of the operator's. A page cannot always hash one, so the checksum is that of what arrives."""
    _check_size(size)
    owner = operator()
    _check_quota(owner, size, besides="")
    return Attachment.objects.create(uid=new_id("att"), owner=owner, size=size, filename=_plain_name(filename))


@atomic
def declare_fetched(integration: Integration, file: File, size: int, sha256: str) -> str:
    """Declares a file that a person sent from a chat. It is the operator's, within a quota of the integration's own."""
    try:
        _check_quota(operator(), size, besides="", integration=integration)
    except TransitError:
        raise TransitError("storage_full", f"The quota for attachments of {integration} is used up.") from None
    described = {"filename": "unnamed", "content_type": ""}
    with contextlib.suppress(TransitError):  # Its sender cannot be asked for a better name or type.
        described["filename"] = _plain_name(file.name[-_FILENAME_CODE_POINTS:])
    with contextlib.suppress(TransitError):
        described["content_type"] = _media_type(file.content_type)
    return Attachment.objects.create(
        uid=new_id("att"), owner=operator(), integration=integration, size=size, sha256=sha256, **described
    ).uid


def awaiting_bytes(uid: str) -> Attachment:
    """Finds the attachment that an upload's ticket names, if it may still be written."""
    attachment = Attachment.objects.kept().filter(uid=uid).select_related("owner").first()
    if not attachment or successor(attachment.owner).retired_at:
        raise upload_gone()
    if attachment.completed_at:
        raise TransitError("conflict", f"{uid} is complete and cannot change; call upload_attachment for a new one.")
    return attachment


@atomic
def record_upload(uid: str, stored_as: str, sha256: str = "") -> bool:
    """Records where the bytes are. Gives False if the attachment was erased while they were on their way."""
    checksum = {"sha256": sha256} if sha256 else {}
    return bool(Attachment.objects.kept().filter(uid=uid).update(stored_as=stored_as, mismatched=False, **checksum))


@atomic
def record_mismatch(uid: str) -> None:
    Attachment.objects.kept().filter(uid=uid, stored_as="").update(mismatched=True)


@tool_handler
@atomic
def complete_attachment(agent: Agent, attachment_id: str) -> dict[str, Any]:
    """Makes an upload fit to send. Its size and checksum were checked as the bytes came in."""
    attachment = _owned_by(agent).filter(uid=attachment_id).first()
    if not attachment:
        raise _not_yours(attachment_id)
    if attachment.mismatched:
        raise checksum_mismatch(attachment)
    if not attachment.stored_as:
        raise TransitError("attachment_incomplete", f"{attachment} has no bytes yet; PUT them to its url first.")
    if not attachment.completed_at:
        attachment.completed_at = timezone.now()
        attachment.save(update_fields=["completed_at"])
    return {"attachment_id": attachment.uid, "size": attachment.size, "sha256": attachment.sha256}


@tool_handler
def download_attachment(agent: Agent, attachment_id: str) -> dict[str, Any]:
    attachment = _fetchable(agent, attachment_id)
    described = {field: getattr(attachment, field) for field in ("filename", "size", "sha256")}
    link = _link(tickets.DOWNLOAD.issue(attachment.uid, agent.pk))
    return link | described | {"content_type": attachment.content_type or None}


def fetchable_with_ticket(uid: str, agent_pk: int) -> Attachment:
    """Finds the attachment that a download's ticket names, if its agent still has the right to it."""
    agent = Agent.objects.filter(pk=agent_pk).first()
    if not agent or successor(agent).retired_at:
        raise TransitError("forbidden", "The agent that asked for this url has been revoked; tell your human.")
    require_permission(agent, "attachments")
    return _fetchable(successor(agent), uid)


@atomic
def discard_uploads(caller: Caller, uids: list[str]) -> list[str]:
    """Takes back what was uploaded for a send that was then refused, and names the stored files to delete.

    Each is left as an upload that was given up long ago, which counts against no quota and can be made again.
    """
    unsent = _owned_by(find_caller(caller)).filter(uid__in=uids, messages=None)
    stored = dict(unsent.values_list("pk", "stored_as"))
    given_up_at = timezone.now() - timedelta(seconds=tickets.LIFETIME_SECONDS)
    Attachment.objects.filter(pk__in=stored).update(stored_as="", completed_at=None, created_at=given_up_at)
    return [name for name in stored.values() if name]


def check_sendable(sender: Agent, uids: list[str]) -> None:
    """An agent may attach whatever it may download."""
    require_permission(sender, "attachments")
    if len(uids) > (most := settings.TRANSIT["attachments_per_message"]):
        raise invalid(f"A message takes at most {most} attachments; send the others in another.")
    completed_at = dict(_open_to(sender).filter(uid__in=uids).values_list("uid", "completed_at"))
    for uid in uids:
        if uid not in completed_at:
            raise _not_for_you(uid)
        if not completed_at[uid]:
            raise _incomplete(uid)


def link(messages: list[Message]) -> None:
    """Records which attachments these newly saved messages carry."""
    for message in messages:
        message.attachments.set(Attachment.objects.filter(uid__in=message.attachment_ids.split(",")))


def checksum_mismatch(attachment: Attachment) -> TransitError:
    message = f"The bytes are not the {attachment.size:,} with the sha256 declared for {attachment}; PUT those."
    return TransitError("checksum_mismatch", message)


def upload_gone() -> TransitError:
    return TransitError("not_found", "This upload has been erased or revoked; call upload_attachment again.")


def _repeatable_id(*parts: object) -> str:
    return f"att_{salted_hmac('attachment id', repr(parts), algorithm='sha256').hexdigest()[:12]}"


def _owned_by(agent: Agent) -> QuerySet[Attachment]:
    return Attachment.objects.kept().filter(owner__in=own_pks(agent))


def _open_to(agent: Agent) -> QuerySet[Attachment]:
    """Gives the attachments that the agent uploaded or has in its inbox."""
    if may(agent, Right.FETCH_ANY_ATTACHMENT):
        return Attachment.objects.kept()
    agent_pks = own_pks(agent)
    carriers = Attachment.messages.through.objects.filter(attachment=OuterRef(OuterRef("pk"))).values("message")
    received = Exists(Delivery.objects.filter(message__in=carriers, agent__in=agent_pks))
    return Attachment.objects.kept().filter(Q(owner__in=agent_pks) | received)


def _fetchable(agent: Agent, uid: str) -> Attachment:
    attachment = _open_to(agent).filter(uid=uid).first()
    if not attachment:
        raise _not_for_you(uid)
    if not attachment.completed_at:
        raise _incomplete(uid)
    return attachment


def _check_size(size: int) -> None:
    if size > (largest := settings.TRANSIT["attachment_bytes"]):
        message = f"The file has {size:,} bytes and the limit is {largest:,}; compress or split it."
        raise TransitError("body_too_large", message)


def _check_quota(agent: Agent, size: int, besides: str, integration: Integration | None = None) -> None:
    abandoned = Q(stored_as="", created_at__lt=timezone.now() - timedelta(seconds=tickets.LIFETIME_SECONDS))
    others = _owned_by(agent).filter(integration=integration).exclude(uid=besides)
    held = others.aggregate(files=Count("pk"), bytes=Sum("size", filter=~abandoned, default=0))
    quota = settings.TRANSIT["attachment_quota_bytes"]
    if held["bytes"] + size > quota:
        problem = f"You hold {held['bytes']:,} of your {quota:,} bytes of attachments, so this one does not fit"
    elif held["files"] >= ATTACHMENTS_PER_AGENT:
        problem = f"You hold {ATTACHMENTS_PER_AGENT:,} attachments, the most there can be"
    else:
        return
    raise TransitError("storage_full", f"{problem}; wait until old ones are erased, or ask the mesh's operator.")


def _plain_name(typed: str) -> str:
    """Gives a file name that leads to no other folder, since recipients save the file under it."""
    name = one_line(DIRECTION_CONTROLS.sub("", re.split(r"[/\\]", typed)[-1])).replace("\t", " ").strip()
    if not name.strip(".") or len(name) > _FILENAME_CODE_POINTS:
        raise invalid(f"{quoted(typed)} is not a file name; give one of 1 to {_FILENAME_CODE_POINTS} characters.")
    return name


def _media_type(typed: str | None) -> str:
    media_type = (typed or "").partition(";")[0].strip().lower()
    if media_type and not _MEDIA_TYPE.fullmatch(media_type):
        raise invalid(f"{quoted(media_type)} is not a content type; give one such as text/plain, or leave it out.")
    return media_type


def _link(url: str) -> dict[str, Any]:
    link = {"url": url, "expires_at": timestamp(timezone.now() + timedelta(seconds=tickets.LIFETIME_SECONDS))}
    return link | {"note": _OWN_CERTIFICATE} if settings.TRANSIT_HUB.get("pin") else link


def _not_yours(uid: str) -> TransitError:
    return TransitError("not_found", f"You have no attachment {quoted(uid)}; call upload_attachment first.")


def _not_for_you(uid: str) -> TransitError:
    message = f"There is no attachment {quoted(uid)} for you, or it has been erased; take the id from your inbox."
    return TransitError("not_found", message)


def _incomplete(uid: str) -> TransitError:
    return TransitError("attachment_incomplete", f"{uid} is not complete; upload it, then call complete_attachment.")
