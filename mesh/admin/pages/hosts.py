from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest

from mesh.admin import display
from mesh.admin.base import LedgerAdmin
from mesh.admin.filters import tabs, where
from mesh.admin.operations import Done, Operation, name_field
from mesh.admin.site import site
from mesh.ledger.membership import hosts
from mesh.models import Agent, Host
from mesh.protocol import limits
from mesh.protocol.addresses import is_loopback_url


class Add(Operation):
    slug, label = "add", "Add host"
    explanation = "You get one line to paste on the other machine."
    name = name_field("The part of its agents' addresses after the @.")
    operator = forms.BooleanField(
        required=False, label="It may act as the operator, and use transit tail and transit admin"
    )

    def perform(self, **fields: Any) -> Done:
        return _invite(fields["name"], fields["operator"])


class _OnCurrent(Operation):
    @classmethod
    def offered_for(cls, subject: Host) -> bool:
        return not subject.revoked_at


class NewCode(_OnCurrent):
    slug, label = "code", "New enrolment code"
    explanation = "For a code that has expired, or a reinstalled machine, which keeps its agents."

    @classmethod
    def offered_for(cls, subject: Host) -> bool:
        return subject.state in ("invited", "offline")

    def perform(self, **fields: Any) -> Done:
        return _invite(self.subject.name, self.subject.operator)


class Revoke(_OnCurrent):
    slug, label, dangerous = "revoke", "Revoke", True
    explanation = "The host is cut off for good. Its agents are retired, and their open mail becomes dead letters."

    def perform(self, **fields: Any) -> Done:
        return Done(hosts.revoke(self.subject.name), f"Revoked {self.subject}.")


@admin.register(Host, site=site)
class HostAdmin(LedgerAdmin):
    when_empty = "A host is a machine whose daemon connects its agents to this hub."
    detail_template = "console/host.html"
    list_display = ["name", "state_", "live_agents", "role", "daemon", "seen"]
    list_filter = [tabs(current=where(revoked_at=None), revoked=where(revoked_at__isnull=False))]
    search_fields = ["name"]
    ordering = ["name"]
    adding = Add
    operations = [NewCode, Revoke]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Host]:
        return Host.objects.annotate(live=Count("agents", filter=~Q(agents__status=Agent.Status.OFFLINE)))

    def detail(self, request: HttpRequest, subject: Host) -> dict[str, Any]:
        return {"agents": subject.agents.filter(retired_at=None).order_by("-seen_at")[: limits.LISTED_AGENTS]}

    @admin.display(description="State")
    def state_(self, host: Host) -> str:
        return display.badge(host.state)

    @admin.display(ordering="live")
    def live_agents(self, host: Any) -> int:
        return host.live

    def role(self, host: Host) -> str:
        return "operator" if host.operator else "member"

    def daemon(self, host: Host) -> str:
        return display.excerpt(host.daemon_version)

    @admin.display(ordering="seen_at")
    def seen(self, host: Host) -> str:
        return display.ago(host.seen_at)


def _invite(name: str, operator: bool) -> Done:
    invitation = hosts.invite(name, operator)
    host = Host.objects.current().get(name=invitation["host"])
    notes = ["Then start `transit daemon` there."]
    if is_loopback_url(settings.TRANSIT_URL):
        notes.append("This hub listens on loopback only. Use an SSH tunnel, or `transit serve --bind 0.0.0.0`.")
    heading = f"On {host}, within {limits.ENROLMENT_CODE_SECONDS // 60} minutes, run"
    return Done(host, f"Made an enrolment code for {host}.", {heading: invitation["command"]}, notes)
