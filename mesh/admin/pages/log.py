"""Who did what, in the console or with a command."""

from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html

from mesh.admin import display
from mesh.admin.base import LedgerAdmin
from mesh.admin.site import site


@admin.register(LogEntry, site=site)
class LogAdmin(LedgerAdmin):
    heading = "Action log"
    when_empty = "Whatever somebody changes, in this console or with a command, is recorded here, with their name."
    list_display = ["when", "user", "action", "subject"]
    list_display_links = None
    list_select_related = ["user", "content_type"]
    search_fields = ["user__username", "object_repr", "change_message"]
    ordering = ["-pk"]

    def detail_view(self, request: HttpRequest, key: str) -> HttpResponse:
        return redirect("admin:admin_logentry_changelist")

    def when(self, entry: LogEntry) -> str:
        return display.ago(entry.action_time)

    def action(self, entry: LogEntry) -> str:
        return entry.get_change_message()

    def subject(self, entry: LogEntry) -> str:
        if not entry.object_id:
            return ""
        return format_html('<a class="t-link" href="{}">{}</a>', entry.get_admin_url(), entry.object_repr)
