"""Files in the console: the field that attaches them, and the views that take and show them.

The hub takes no large body on the console's routes, so a page sends a file's bytes to a signed URL, as agents do.
"""

from typing import Any

from django import forms
from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from mesh.admin.base import may_act
from mesh.ledger.agents.callers import OPERATOR_CALLER
from mesh.ledger.agents.lookup import operator
from mesh.ledger.messaging.attachments import access, files, pictures, tickets
from mesh.models import Attachment
from mesh.protocol.errors import TransitError

_PICTURE_HEADERS = {
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "private, max-age=3600",
}


class _Picker(forms.SelectMultiple):
    template_name = "console/parts/attach.html"

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        uids = [uid for uid in value or () if uid.isprintable()]
        return super().get_context(name, value, attrs) | {
            "uploaded": Attachment.objects.kept().filter(uid__in=uids),
            "most_bytes": settings.TRANSIT["attachment_bytes"],
            "most_files": settings.TRANSIT["attachments_per_message"],
        }


class AttachmentsField(forms.Field):
    """Holds the ids of the files that the page has uploaded. The ledger checks them with the send."""

    widget = _Picker
    error_codes = ("attachment_incomplete", "checksum_mismatch")

    def to_python(self, value: Any) -> list[str]:
        return list(dict.fromkeys(value or ()))


class _Declaration(forms.Form):
    filename = forms.CharField()
    size = forms.IntegerField(min_value=0)


@require_POST
def declare(request: HttpRequest) -> HttpResponse:
    """Checks a file against the limits before any of it is sent, and says where its bytes go."""
    if not may_act(request):
        raise PermissionDenied
    form = _Declaration(request.POST)
    if not form.is_valid():
        return JsonResponse({"problem": "A file needs a name and a size; choose it again."})
    try:
        attachment = access.declare_from_browser(**form.cleaned_data)
    except TransitError as error:
        return JsonResponse({"problem": error.message})
    return JsonResponse({"id": attachment.uid, "url": tickets.UPLOAD.path(attachment.uid, attachment.size)})


@require_POST
def discard(request: HttpRequest, uid: str) -> HttpResponse:
    """Frees the quota of a file that was taken off a draft. One that has been sent stays."""
    if not may_act(request):
        raise PermissionDenied
    for name in access.discard_uploads(OPERATOR_CALLER, [uid]):
        files.delete(name)
    return JsonResponse({})


def download(request: HttpRequest, uid: str) -> HttpResponse:
    """A signed URL expires, so a page that stays open links to this."""
    attachment = get_object_or_404(Attachment.objects.kept().exclude(completed_at=None), uid=uid)
    return redirect(tickets.DOWNLOAD.path(attachment.uid, operator().pk))


def picture(request: HttpRequest, uid: str) -> HttpResponse:
    attachment = get_object_or_404(Attachment, uid=uid)
    if not (media_type := pictures.media_type(attachment)):
        raise Http404
    try:
        with files.open_file(attachment) as file:
            content = files.read(file, attachment.size)
    except TransitError:
        raise Http404 from None
    disposition = content_disposition_header(False, attachment.filename)
    return HttpResponse(content, media_type, headers=_PICTURE_HEADERS | {"Content-Disposition": disposition})
