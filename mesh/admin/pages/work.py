"""Work: who has asked whom for what, and what became of it."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST

from mesh.admin.base import LedgerAdmin, act
from mesh.admin.forms import OperationForm
from mesh.admin.site import site
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import stalls
from mesh.ledger.operator import alerts, conversations
from mesh.ledger.operator.catalogue import Outcome
from mesh.ledger.operator.team import work
from mesh.models import Agent, Request
from mesh.protocol.text import one_line

_LARGEST_PK = 2**62


class Cancel(OperationForm):
    slug = "cancel"
    label = "Cancel request"
    dangerous = True
    explanation = (
        "Its asker is told. If its recipient may have seen it, that one is told to stop; otherwise it is withdrawn. "
        "Requests that were made for its sake stay open."
    )

    @classmethod
    def offered_for(cls, subject: Request) -> bool:
        return subject.state == Request.State.OPEN

    def perform(self, **fields: Any) -> Outcome:
        return self.call("request.cancel", id=self.subject.message.uid)


class Answer(OperationForm):
    slug = "answer"
    label = "Answer"
    message = forms.CharField(label="Your answer", strip=False, widget=forms.Textarea({"rows": "5", "autofocus": True}))

    @classmethod
    def offered_for(cls, subject: Request) -> bool:
        is_for_the_operator = bool(subject.recipient and subject.recipient.is_operator)
        return is_for_the_operator and subject.is_unanswered and not subject.asker.retired_at

    def prepare(self) -> None:
        self.fields["message"].help_text = f"{self.subject.asker} asks: {one_line(self.subject.words or '')}"

    @atomic
    def perform(self, **fields: Any) -> Outcome:
        work.answer(self.subject, fields["message"].replace("\r\n", "\n"))
        return self.record(f"Answered the request {self.subject}.", self.subject)


class DismissOverdue(OperationForm):
    label = "Dismiss"
    instant = True

    def prepare(self) -> None:
        self.fields["about"] = forms.Field(widget=forms.MultipleHiddenInput)

    @atomic
    def perform(self, **fields: Any) -> Outcome:
        outcomes = [self.call("alert.dismiss", alert="overdue", about=pk) for pk in fields["about"][: work.PAGE]]
        dismissed = sum(outcome.changed for outcome in outcomes)
        return Outcome({}, f"Dismissed {dismissed} overdue request{pluralize(dismissed)}.", changed=bool(dismissed))


class Filters(forms.Form):
    """What is wrong in a link counts as not given."""

    show = forms.ChoiceField(choices=[(view, view) for view in work.VIEWS])
    agent = forms.IntegerField(min_value=1, max_value=_LARGEST_PK)
    before = forms.IntegerField(min_value=1, max_value=_LARGEST_PK)

    def given(self) -> dict[str, Any]:
        self.is_valid()
        return self.cleaned_data


@admin.register(Request, site=site)
class RequestAdmin(LedgerAdmin):
    heading = "Work"
    detail_template = "console/request.html"
    operations = [Answer, Cancel]

    def get_urls(self) -> list[URLPattern]:
        dismiss = self.admin_site.admin_view(require_POST(self.dismiss_view))
        return [path("dismiss/", dismiss, name=self._url_name("dismiss")), *super().get_urls()]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Request]:
        return work.described(Request.objects.select_related("answer"))

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Request | None:
        """A link may also name a request by its message's id."""
        if object_id.startswith("tx_"):
            return self.get_queryset(request).filter(message__uid=object_id).first()
        return super().get_object(request, object_id)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        given = Filters(request.GET).given()
        view = given.get("show", work.VIEWS[0])
        agent = Agent.objects.filter(pk=given["agent"]).first() if "agent" in given else None
        stalled = stalls.find_stalled()
        page = work.browse(view, stalled, agent, given.get("before"))
        counts = work.count_open(stalled, agent)
        expired = [line.request.pk for line in page.lines if view == line.request.state == Request.State.EXPIRED]
        context = {
            "title": self.heading,
            "section": None,
            "tabs": [(each, counts.get(each)) for each in work.VIEWS],
            "view": view,
            "agent": agent,
            "page": page,
            "overdue": alerts.overdue_requests().filter(pk__in=expired).values_list("pk", flat=True)[: work.PAGE],
        }
        return self._page(request, "console/work.html", context)

    def dismiss_view(self, request: HttpRequest) -> HttpResponse:
        return act(request, DismissOverdue(request), f"{self._url('changelist')}?show=expired")

    def detail(self, request: HttpRequest, subject: Request) -> dict[str, Any]:
        stalled = stalls.find_stalled()
        return {
            "message": subject.message,
            "stall": stalled.get(subject.pk),
            "timeline": work.timeline(subject),
            "delivery": subject.message.deliveries.order_by("pk").last(),
            "page": work.with_descendants([subject.parent_id or subject.pk], stalled),
            "thread": _thread(subject),
        }


def _thread(request: Request) -> list[conversations.Said]:
    """A long thread is cut, and its answer must not be among what is left out."""
    about = [request.message, request.answer] if request.answer else [request.message]
    said = {each.message.pk: each for message in about for each in conversations.thread_of(message)}
    return [said[pk] for pk in sorted(said)]
