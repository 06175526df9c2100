"""Conversations: a room or a pair of agents, in which the operator can write."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.html import format_html, format_html_join
from unfold.views import ChangeList

from mesh.admin import display
from mesh.admin.base import LedgerAdmin, may_act
from mesh.admin.filters import among, tabs, where
from mesh.admin.forms import OperationForm, address_field
from mesh.admin.site import site
from mesh.ledger.db.transactions import atomic
from mesh.ledger.operator import alerts, conversations
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import Agent, Chat, Message


class _Body(forms.CharField):
    """Browsers send each line break as CRLF, which nobody typed."""

    widget = forms.Textarea({"rows": "5"})

    def to_python(self, value: Any) -> str:
        return (value or "").replace("\r\n", "\n")


class Start(OperationForm):
    slug = "add"
    label = "New message"
    explanation = "It goes out from operator@transit, and the answers appear in the conversation."
    to = address_field("To", "An agent, such as reviewer@laptop, or a room, such as #ops.")
    message = _Body()

    @atomic
    def perform(self, **fields: Any) -> Outcome:
        sent = conversations.say(fields["to"], fields["message"])
        return self.record(f"Sent {sent.id} to {sent.to}.", Chat.objects.get(messages=Message.objects.get(uid=sent.id)))


class Write(OperationForm):
    slug = "write"
    label = "Send"
    instant = True
    to = forms.ChoiceField()
    message = _Body()

    def prepare(self) -> None:
        self.fields["to"] = forms.ChoiceField(choices=_recipients(self.subject))

    @atomic
    def perform(self, **fields: Any) -> Outcome:
        sent = [conversations.say(address, fields["message"]) for address in fields["to"].split()]
        conversations.mark_read(self.subject)
        return self.record(f"Sent {' and '.join(f'{each.id} to {each.to}' for each in sent)}.", self.subject)


class MarkRead(OperationForm):
    slug = "read"
    label = "Mark as read"
    instant = True

    @atomic
    def perform(self, **fields: Any) -> Outcome:
        conversations.mark_read(self.subject)
        return self.record("Marked the messages as read.", self.subject)


class _WithLastMessages(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        chats, loops = list(self.result_list), set(alerts.suspected_loops().values_list("pk", flat=True))
        unread = set(alerts.unread_by_operator().values_list("message__chat", flat=True))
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

    def get_changelist(self, request: HttpRequest, **options: Any) -> type[ChangeList]:
        return _WithLastMessages

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Chat | None:
        return conversations.find_chat(object_id)

    def detail(self, request: HttpRequest, subject: Chat) -> dict[str, Any]:
        typed = request.GET.get("before", "")
        before = int(typed) if typed.isdecimal() and len(typed) < 19 else None
        return {
            "history": conversations.history(subject, before),
            "is_latest": not before,
            "parties": conversations.parties(subject),
            "recipients": _recipients(subject),
            "unread": conversations.unread(subject).count(),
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


def _recipients(chat: Chat) -> list[tuple[str, str]]:
    """Whom the operator can write to here. Whoever holds a retired name now is somebody else."""
    if chat.room:
        return [] if chat.room.deleted_at else [(chat.room.address, chat.room.address)]
    addresses = [agent.address for agent in conversations.parties(chat) if not agent.retired_at]
    both = [(" ".join(addresses), "both")] if len(addresses) == 2 else []
    return [*both, *((address, address) for address in addresses)]
