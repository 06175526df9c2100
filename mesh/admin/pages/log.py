"""Who did what, in the console or with a command."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html
from unfold.views import ChangeList

from mesh.admin import display
from mesh.admin.base import LedgerAdmin
from mesh.admin.site import site
from mesh.protocol.text import printable


class _WithLinks(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        entries = list(self.result_list)
        pages = _pages_of_subjects(request, entries)
        for entry in entries:
            entry.url = pages.get((entry.content_type_id, entry.object_id))


@admin.register(LogEntry, site=site)
class LogAdmin(LedgerAdmin):
    heading = "Action log"
    when_empty = "Whatever somebody changes, in this console or with a command, is recorded here, with their name."
    list_display = ["when", "user", "action", "subject"]
    list_display_links = None
    list_select_related = ["user", "content_type"]
    search_fields = ["user__username", "object_repr", "change_message"]
    ordering = ["-pk"]

    def get_changelist(self, request: HttpRequest, **options: Any) -> type[ChangeList]:
        return _WithLinks

    def detail_view(self, request: HttpRequest, key: str) -> HttpResponse:
        return redirect("admin:admin_logentry_changelist")

    def when(self, entry: LogEntry) -> str:
        return display.ago(entry.action_time)

    def action(self, entry: LogEntry) -> str:
        return format_html('<span class="t-wrap">{}</span>', display.with_code(entry.get_change_message()))

    def subject(self, entry: Any) -> str:
        name = printable(entry.object_repr)
        return format_html('<a class="t-link" href="{}">{}</a>', entry.url, name) if entry.url else name


def _pages_of_subjects(request: HttpRequest, entries: list[LogEntry]) -> dict[tuple[int, str], str]:
    """Gives, by type and id, the pages of those subjects that still have one."""
    pages: dict[tuple[int, str], str] = {}
    for content_type in {entry.content_type for entry in entries if entry.content_type}:
        model = content_type.model_class()
        if model and site.is_registered(model):
            ids = [entry.object_id for entry in entries if entry.content_type == content_type]
            rows = site.get_model_admin(model).get_queryset(request).filter(pk__in=ids)
            pages |= {(content_type.pk, str(row.pk)): display.url_of(row) for row in rows}
    return pages
