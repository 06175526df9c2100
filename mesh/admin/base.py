"""What the ledger's pages share: nobody edits a row, and every change goes through an `OperationForm`."""

from collections.abc import Sequence
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.text import capfirst
from unfold.admin import ModelAdmin

from mesh.admin.display import url_of
from mesh.admin.forms import OperationForm
from mesh.ledger.agents.lookup import operator
from mesh.ledger.agents.visibility import listed_to
from mesh.ledger.operator import alerts
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import Room

_SUGGESTED = 500


def may_act(request: HttpRequest) -> bool:
    """Every member of staff may look."""
    return request.user.is_superuser


def act(request: HttpRequest, form: OperationForm, origin: str) -> HttpResponse:
    """Answers a button that has no page of its own."""
    if not may_act(request):
        raise PermissionDenied
    if outcome := form.attempt():
        _announce(request, outcome)
    else:
        messages.error(request, form.problem)
    return redirect(_way_back(request) or origin)


class LedgerAdmin(ModelAdmin):
    change_list_template = "console/list.html"
    list_per_page = 50
    show_full_result_count = False
    actions: Sequence[str] | None = None

    heading = ""
    when_empty = ""
    detail_template = ""
    adding: type[OperationForm] | None = None
    operations: Sequence[type[OperationForm]] = ()  # each has a button at the top of a row's page
    inline_operations: Sequence[type[OperationForm]] = ()  # templates place these

    def detail(self, request: HttpRequest, subject: Any) -> dict[str, Any]:
        """What `detail_template` needs besides the subject."""
        return {}

    def has_module_permission(self, request: HttpRequest) -> bool:
        return True

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_act_permission(self, request: HttpRequest) -> bool:
        return may_act(request)

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Django would filter by any column, and so let a hashed token be read out letter by letter."""
        field = lookup.removesuffix("__exact")
        return "\0" not in value and any(field == getattr(f, "parameter_name", f) for f in self.list_filter)

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Any], search_term: str) -> Any:
        return super().get_search_results(request, queryset, search_term[:200].replace("\0", " "))

    def get_urls(self) -> list[URLPattern]:
        def page(route: str, view: Any, name: str) -> URLPattern:
            return path(route, self.admin_site.admin_view(view), name=self._url_name(name))

        return [
            page("", self.changelist_view, "changelist"),
            page("add/", self.add_view, "add"),
            page("<slug:key>/change/", self.detail_view, "change"),
            page("<slug:key>/<slug:slug>/", self.operation_view, "do"),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if request.method == "POST" and not may_act(request):
            raise PermissionDenied
        context = {"title": self._heading, "adding": self.adding}
        return super().changelist_view(request, context | (extra_context or {}))

    def detail_view(self, request: HttpRequest, key: str) -> HttpResponse:
        subject = self._find(request, key)
        if url_of(subject) != request.path:  # the log knows a guest only as an agent, whose page lacks its buttons
            return redirect(url_of(subject))
        buttons = [(each, self.operation_url(subject, each)) for each in self.operations if each.offered_for(subject)]
        context = {"subject": subject, "title": str(subject), "buttons": buttons, "alerts": alerts.about(subject)}
        return self._page(request, self.detail_template, context | self.detail(request, subject))

    def add_view(self, request: HttpRequest, *ignored: Any) -> HttpResponse:
        if not self.adding:
            raise Http404
        return self._operate(request, self.adding(request), self._url("changelist"))

    def operation_view(self, request: HttpRequest, key: str, slug: str) -> HttpResponse:
        subject = self._find(request, key)
        for operation in (*self.operations, *self.inline_operations):
            if operation.slug == slug:
                return self._operate(request, operation(request, subject), url_of(subject))
        raise Http404

    def operation_url(self, subject: Any, operation: type[OperationForm]) -> str:
        return self._url("do", subject.pk, operation.slug)

    def _operate(self, request: HttpRequest, form: OperationForm, origin: str) -> HttpResponse:
        if not may_act(request):
            raise PermissionDenied
        if form.is_bound and form.instant:
            return act(request, form, origin)
        if form.is_bound and (outcome := form.attempt()):
            return self._report(request, form, outcome)
        title = f"{form.label}: {form.subject}" if form.subject else form.label
        context = {"form": form, "title": title, "origin": origin, "addresses": suggested_addresses}
        return self._page(request, form.template, context)

    def _report(self, request: HttpRequest, form: OperationForm, outcome: Outcome) -> HttpResponse:
        onward = url_of(outcome.subject or form.subject)
        # Secrets are shown in this answer alone, so that they rest in no session or cookie.
        if secrets := form.shown_once(outcome.result):
            context = {"outcome": outcome, "secrets": secrets, "title": form.label, "onward": onward}
            return self._page(request, "console/shown_once.html", context)
        _announce(request, outcome)
        return redirect(_way_back(request) or onward)

    def _find(self, request: HttpRequest, key: str) -> Any:
        if subject := self.get_object(request, key):
            return subject
        raise Http404

    def _page(self, request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
        shared = {"section": (self._heading, self._url("changelist"))}
        return self.admin_site.page(request, template, shared | context)

    @property
    def _heading(self) -> str:
        return self.heading or capfirst(self.opts.verbose_name_plural)

    def _url(self, name: str, *arguments: object) -> str:
        return reverse(f"admin:{self._url_name(name)}", args=arguments)

    def _url_name(self, name: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{name}"


def _announce(request: HttpRequest, outcome: Outcome) -> None:
    if outcome.result.get("ok") is False:
        messages.error(request, outcome.sentence)
    elif outcome.changed:
        messages.success(request, " ".join([outcome.sentence, *outcome.notes]))
    else:
        messages.info(request, "Nothing was changed.")


def _way_back(request: HttpRequest) -> str | None:
    wanted = request.POST.get("next", "")
    return wanted if wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None) else None


def suggested_addresses() -> list[str]:
    agents = listed_to(operator()).order_by("-seen_at").values_list("address", flat=True)[:_SUGGESTED]
    return [*sorted(agents), *(room.address for room in Room.objects.current().order_by("name")[:_SUGGESTED])]
