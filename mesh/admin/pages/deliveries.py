"""Where is my message?"""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold.views import ChangeList

from mesh.admin.base import LedgerAdmin
from mesh.admin.forms import OperationForm, use_own_words
from mesh.admin.site import site
from mesh.ledger.agents.lookup import find_agent
from mesh.ledger.operator import conversations, deliveries, delivery_list
from mesh.ledger.operator.catalogue import Outcome
from mesh.ledger.operator.explain import posts_of
from mesh.models import Agent, Delivery, Message
from mesh.protocol.errors import TransitError

_VIEWS = {
    "": "All",
    "open": "Open",
    "long": "Open over an hour",
    "dead": "New dead letters",
    "posts": "Troubled posts",
    "unread": "For you",
}
_OTHER_RECIPIENTS = 100


class _Change(OperationForm):
    instant = True

    def perform(self, **fields: Any) -> Outcome:
        return self.call(f"delivery.{self.slug}", id=self.subject.message.uid, pk=self.subject.pk)


class Requeue(_Change):
    slug = "requeue"
    label = "Requeue"

    @classmethod
    def offered_for(cls, subject: Delivery) -> bool:
        return _is_stuck(subject) and not deliveries.why_not_requeue(subject)


class Cancel(_Change):
    slug = "cancel"
    label = "Cancel delivery"
    explanation = "It becomes a dead letter, and the sender of a direct message is told. You can requeue it later."
    dangerous = True
    instant = False

    @classmethod
    def offered_for(cls, subject: Delivery) -> bool:
        return subject.open


class Repost(_Change):
    slug = "repost"
    label = "Post again"
    explanation = "Look at the conversation first: if an uncertain post did arrive, people there will see it twice."
    instant = False

    @classmethod
    def offered_for(cls, subject: Delivery) -> bool:
        return any(post.is_troubled for post in posts_of(subject))


class Dismiss(_Change):
    slug = "dismiss"
    label = "Dismiss"

    @classmethod
    def offered_for(cls, subject: Delivery) -> bool:
        return deliveries.can_be_dismissed(subject)


class MarkRead(_Change):
    slug = "read"
    label = "Mark as read"

    @classmethod
    def offered_for(cls, subject: Delivery) -> bool:
        return deliveries.is_unread(subject)


class _Several(OperationForm):
    """One change to each of the ticked rows."""

    def __init__(self, request: HttpRequest, change: type[_Change], verb: str, ticked: list[Delivery]) -> None:
        super().__init__(request)
        self.change, self.verb, self.ticked = change, verb, ticked

    def perform(self, **fields: Any) -> Outcome:
        changed, problems = 0, []
        for delivery in filter(self.change.offered_for, self.ticked):
            try:
                changed += self.change(self.request, delivery).perform().changed
            except TransitError as error:
                problems.append(error.message)
        sentence = f"{self.verb} {changed} of the {len(self.ticked)} selected."
        return Outcome({"all": changed == len(self.ticked)}, sentence, notes=problems[:3])


class Filters(forms.Form):
    q = forms.CharField(required=False, max_length=1024, label="Words, or an id", widget=forms.SearchInput)
    to = forms.CharField(required=False, max_length=200, label="Recipient")
    state = forms.ChoiceField(required=False, choices=[("", "Any state"), *Delivery.State.choices])
    kind = forms.ChoiceField(required=False, choices=[("", "Any kind"), *Message.Kind.choices])
    view = forms.ChoiceField(required=False, choices=list(_VIEWS.items()), widget=forms.HiddenInput)
    before = forms.IntegerField(required=False, min_value=1, max_value=2**62)

    def clean_to(self) -> Agent | None:
        if not (typed := self.cleaned_data["to"]):
            return None
        try:
            return find_agent(typed)
        except TransitError as error:
            if retired := Agent.objects.filter(address=typed.lower()).order_by("pk").last():
                return retired
            raise forms.ValidationError(error.message) from None

    def page(self) -> delivery_list.Page:
        if not self.is_valid():
            return delivery_list.Page([], None)
        given = self.cleaned_data
        agent = given["to"] and given["to"].pk
        return delivery_list.browse(
            delivery_list.Selection(given["q"], given["view"], given["state"], given["kind"], agent), given["before"]
        )


class PageByCursor(ChangeList):
    """Django's own list counts the whole table and skips rows by offset, and so slows down as the ledger grows."""

    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> QuerySet[Delivery]:
        self.has_filters = self.has_active_filters = False
        return self.root_queryset

    def get_results(self, request: HttpRequest) -> None:
        self.filters = Filters(request.GET)
        use_own_words(self.filters)
        self.result_list, self.before, self.is_past_filters = self.filters.page()
        self.result_count = self.full_result_count = len(self.result_list)
        self.can_show_all = self.multi_page = self.show_full_result_count = False
        self.show_admin_actions = True


@admin.register(Delivery, site=site)
class DeliveryAdmin(LedgerAdmin):
    change_list_template = "console/deliveries.html"
    detail_template = "console/delivery.html"
    actions = ["requeue", "read", "dismiss", "cancel"]
    operations = [MarkRead, Requeue, Repost, Dismiss, Cancel]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Delivery]:
        return Delivery.objects.select_related("agent__host", "message__sender", "message__settlement__agent")

    def get_changelist(self, request: HttpRequest, **options: Any) -> type[ChangeList]:
        return PageByCursor

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"views": _VIEWS})

    def detail(self, request: HttpRequest, subject: Delivery) -> dict[str, Any]:
        message = subject.message
        return deliveries.details(subject) | {
            "title": message.uid,
            "message": message,
            "why_not_requeue": deliveries.why_not_requeue(subject) if _is_stuck(subject) else None,
            "others": message.deliveries.exclude(pk=subject.pk).select_related("agent")[:_OTHER_RECIPIENTS],
            "attachments": message.attachments.all(),
            "thread": conversations.thread_of(message),
        }

    @admin.action(description="Requeue", permissions=["act"])
    def requeue(self, request: HttpRequest, selected: QuerySet[Delivery]) -> HttpResponse:
        return self._for_each(request, Requeue, "Requeued")

    @admin.action(description="Mark as read", permissions=["act"])
    def read(self, request: HttpRequest, selected: QuerySet[Delivery]) -> HttpResponse:
        return self._for_each(request, MarkRead, "Marked as read")

    @admin.action(description="Dismiss", permissions=["act"])
    def dismiss(self, request: HttpRequest, selected: QuerySet[Delivery]) -> HttpResponse:
        return self._for_each(request, Dismiss, "Dismissed")

    @admin.action(description="Cancel", permissions=["act"])
    def cancel(self, request: HttpRequest, selected: QuerySet[Delivery]) -> HttpResponse:
        return self._for_each(request, Cancel, "Cancelled")

    def _for_each(self, request: HttpRequest, operation: type[_Change], verb: str) -> HttpResponse:
        """The ticked rows only: Django's "select all" would mean the whole ledger."""
        ticked = list(self.get_queryset(request).filter(pk__in=request.POST.getlist(ACTION_CHECKBOX_NAME)))
        form = _Several(request, operation, verb, ticked)
        if outcome := form.attempt():
            report = messages.success if outcome.result["all"] else messages.warning
            report(request, " ".join([outcome.sentence, *outcome.notes]))
        else:
            messages.error(request, form.problem)
        return redirect(request.get_full_path())


def _is_stuck(delivery: Delivery) -> bool:
    return delivery.state == Delivery.State.DEAD or (delivery.open and bool(delivery.reason or delivery.injections))
