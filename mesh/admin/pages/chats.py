"""Conversations: a room or a pair of agents, in which the operator can write."""

import re
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.defaultfilters import pluralize
from django.urls import URLPattern, path
from django.utils.html import format_html, format_html_join
from unfold.views import ChangeList

from mesh.admin import attachments, display
from mesh.admin.base import LedgerAdmin, may_act
from mesh.admin.filters import among, tabs, where
from mesh.admin.forms import OperationForm, address_field
from mesh.admin.site import site
from mesh.ledger.db.transactions import atomic
from mesh.ledger.messaging.sending import Sent
from mesh.ledger.operator import alerts, conversations
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import Agent, Chat, Message
from mesh.protocol import limits

_KINDS = [("message", "Message"), ("request", "Request"), ("quiet", "Quiet message")]
_DEADLINES = [
    (600, "within 10 minutes"),
    (3600, "within an hour"),
    (8 * 3600, "within 8 hours"),
    (limits.DAY, "within a day"),
    (limits.REPLY_SECONDS_MAX, "within a week"),
]
_USUAL_DEADLINE = 3600


class _Body(forms.CharField):
    """Browsers send each line break as CRLF, which nobody typed."""

    widget = forms.Textarea({"rows": "5", "data-most-bytes": limits.BODY_BYTES})
    error_codes = ("body_too_large",)

    def to_python(self, value: Any) -> str:
        return (value or "").replace("\r\n", "\n")


class _Writing(OperationForm):
    """What New message and a chat's composer share."""

    message = _Body(required=False)
    attachments = attachments.AttachmentsField(label="Files", required=False)
    kind = forms.ChoiceField(
        label="Send as",
        choices=_KINDS,
        required=False,
        widget=forms.Select({"aria-label": "Send as", "data-kind-of-message": True}),
        help_text="You are told if a request stalls or goes unanswered. A quiet message starts no turn.",
    )
    deadline = forms.TypedChoiceField(
        label="Answer due",
        choices=_DEADLINES,
        coerce=int,
        initial=_USUAL_DEADLINE,
        required=False,
        widget=forms.Select({"aria-label": "Answer due"}),
    )

    def clean(self) -> None:
        given = self.cleaned_data
        if "message" not in given or given["message"].strip():
            return
        if files := given.get("attachments"):
            given["message"] = f"See the attached file{pluralize(files)}."
        else:
            self.add_error("message", "The message is blank; write something, or attach a file.")

    def say(self, to: str, **options: Any) -> Sent:
        given = self.cleaned_data
        of_kind: dict[str, dict[str, Any]] = {
            "request": {"expect_reply_seconds": given["deadline"] or _USUAL_DEADLINE},
            "quiet": {"wake": False},
            "progress": {"final": False},
        }
        options |= of_kind.get(given["kind"], {})
        return conversations.say(to, given["message"], self.subject, attachments=given["attachments"], **options)


class Start(_Writing):
    slug = "add"
    label = "New message"
    button = "Send"
    explanation = "It goes out from operator@transit, and the answers appear in the conversation."
    to = address_field("To", "An agent, such as reviewer@laptop, or a room, such as #ops.")
    field_order = ["to"]

    def clean(self) -> None:
        super().clean()
        if self.cleaned_data.get("kind") == "request" and self.cleaned_data.get("to", "").startswith("#"):
            self.add_error("kind", "A request goes to one agent; send a room a message, or write to a member.")

    @atomic
    def perform(self, **fields: Any) -> Outcome:
        sent = self.say(fields["to"])
        return self.record(f"Sent {sent.id} to {sent.to}.", Chat.objects.get(messages=Message.objects.get(uid=sent.id)))


class Write(_Writing):
    slug = "write"
    label = "Send"
    instant = True
    to = forms.ChoiceField()
    reply_to = forms.CharField(required=False)
    shown = forms.CharField(required=False)

    def prepare(self) -> None:
        self.fields["to"] = forms.ChoiceField(choices=_recipients(self.subject))
        self.fields["kind"].choices = [*_KINDS, ("progress", "Progress note")]  # type: ignore[attr-defined]

    @atomic
    def perform(self, **fields: Any) -> Outcome:
        if reply_to := fields["reply_to"]:
            sent = [self.say(conversations.answer_address(reply_to), reply_to=reply_to)]
        else:
            sent = [self.say(address) for address in fields["to"].split()]
        conversations.mark_read(self.subject, fields["shown"].split())
        return self.record(f"Sent {' and '.join(f'{each.id} to {each.to}' for each in sent)}.", self.subject)


class MarkRead(OperationForm):
    slug = "read"
    label = "Mark as read"
    instant = True
    shown = forms.CharField(required=False)

    @atomic
    def perform(self, **fields: Any) -> Outcome:
        # A form that names none is from a page of an earlier release, which showed the latest.
        shown = fields["shown"].split() or conversations.history(self.subject).unread
        count = conversations.mark_read(self.subject, shown)
        return self.record(f"Marked {count} message{pluralize(count)} as read.", self.subject)


class _WithLastMessages(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        chats, loops = list(self.result_list), set(alerts.suspected_loops().values_list("pk", flat=True))
        unread = conversations.chats_with_unread()
        last = conversations.last_messages(chats)
        for chat in chats:
            chat.last_message = last.get(chat.key)
            chat.flags = [flag for flag, keys in (("unread", unread), ("loop stopped", loops)) if chat.key in keys]


def _with_the_operator(chats: QuerySet[Chat]) -> QuerySet[Chat]:
    return chats.filter(Q(first__kind=Agent.Kind.OPERATOR) | Q(second__kind=Agent.Kind.OPERATOR))


@admin.register(Chat, site=site)
class ChatAdmin(LedgerAdmin):
    heading = "Conversations"
    when_empty = "A conversation appears here when two agents write to each other, or somebody posts in a room."
    detail_template = "console/chat.html"
    list_display = ["between", "latest", "when"]
    list_select_related = ["first", "second", "room"]
    list_filter = [
        tabs(
            all=where(),
            rooms=where(room__isnull=False),
            yours=_with_the_operator,
            suspected_loops=among(alerts.suspected_loops),
        )
    ]
    search_fields = ["first__address", "second__address", "room__name"]
    search_help_text = "An agent or a room"
    ordering = ["-last_at"]
    adding = Start
    inline_operations = [Write, MarkRead]

    def get_urls(self) -> list[URLPattern]:
        for_staff = self.admin_site.admin_view
        return [
            path("files/", for_staff(attachments.declare), name="mesh_chat_declare_file"),
            path("files/<slug:uid>/", for_staff(attachments.download), name="mesh_chat_file"),
            path("files/<slug:uid>/discard/", for_staff(attachments.discard)),
            path("files/<slug:uid>/picture/", for_staff(attachments.picture, cacheable=True), name="mesh_chat_picture"),
            *super().get_urls(),
        ]

    def get_changelist(self, request: HttpRequest, **options: Any) -> type[ChangeList]:
        return _WithLastMessages

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Chat | None:
        return conversations.find_chat(object_id)

    def detail(self, request: HttpRequest, subject: Chat) -> dict[str, Any]:
        history, recipients = _history(request, subject), _recipients(subject)
        unread_here = history.unread
        return {
            "history": history,
            "parties": conversations.parties(subject),
            "recipients": recipients,
            "can_write": may_act(request) and bool(recipients),
            "composer": Write(request, subject),
            "unread": len(unread_here),
            "unread_elsewhere": [id for id in conversations.unread(subject) if id not in unread_here],
            "looping": alerts.suspected_loops().filter(pk=subject.pk).exists(),
        }

    def operation_view(self, request: HttpRequest, key: str, slug: str) -> HttpResponse:
        """The page's script sends without leaving the page, so that a refused draft is not lost."""
        if slug != Write.slug or request.headers.get("Accept") != "application/json" or not may_act(request):
            return super().operation_view(request, key, slug)
        form = Write(request, self._find(request, key))
        return JsonResponse({}) if form.attempt() else JsonResponse({"problem": form.problem})

    @admin.display(description="Conversation")
    def between(self, chat: Any) -> str:
        return format_html("{} {}", chat, format_html_join(" ", "{}", ([display.badge(flag)] for flag in chat.flags)))

    @admin.display(description="Last message")
    def latest(self, chat: Any) -> str:
        if not (message := chat.last_message):
            return ""
        said = display.excerpt(message.body)
        return format_html('<span><span class="t-faint">{}</span> {}</span>', message.from_address, said)

    @admin.display(description="Active", ordering="last_at")
    def when(self, chat: Chat) -> str:
        return display.ago(chat.last_at)


def _history(request: HttpRequest, chat: Chat) -> conversations.History:
    """Gives the page that the address asks for. The page's script asks with `since`, to keep what its reader is at."""
    cursors = {name: int(typed) for name, typed in request.GET.dict().items() if re.fullmatch("[0-9]{1,18}", typed)}
    if since := cursors.get("since"):
        return conversations.history_after(chat, since - 1, conversations.LONGEST_PAGE)
    if after := cursors.get("after"):
        return conversations.history_after(chat, after)
    if re.fullmatch(r"\w+", at := request.GET.get("at", "")):
        return conversations.history_around(chat, at)
    return conversations.history(chat, cursors.get("before"))


def _recipients(chat: Chat) -> list[tuple[str, str]]:
    """Whom the operator can write to here. Whoever holds a retired name now is somebody else."""
    if chat.room:
        return [] if chat.room.deleted_at else [(chat.room.address, chat.room.address)]
    addresses = [agent.address for agent in conversations.parties(chat) if not agent.retired_at]
    both = [(" ".join(addresses), "both")] if len(addresses) == 2 else []
    return [*both, *((address, address) for address in addresses)]
