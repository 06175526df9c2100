from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest

from mesh.admin import display
from mesh.admin.base import LedgerAdmin
from mesh.admin.filters import among, tabs, where
from mesh.admin.forms import OperationForm, name_field
from mesh.admin.site import site
from mesh.ledger.membership import hosts
from mesh.ledger.operator import alerts
from mesh.ledger.operator.catalogue import Outcome
from mesh.ledger.spawning.agents import why_not_start
from mesh.models import Agent, Host
from mesh.protocol import limits
from mesh.protocol.addresses import parse_host


class _ShowsCode(OperationForm):
    def shown_once(self, result: dict[str, Any]) -> dict[str, str]:
        return {f"On {result['host']}, within {limits.ENROLMENT_CODE_SECONDS // 60} minutes, run": result["command"]}


class Add(_ShowsCode):
    slug = "add"
    label = "Add host"
    explanation = "You get one line to paste on the other machine. Under an offline host's name, it replaces that host."
    name = name_field("The part of its agents' addresses after the @.", check=parse_host)
    operator = forms.BooleanField(required=False, label="It may act as the operator, and run the hub's commands")

    def perform(self, **fields: Any) -> Outcome:
        return self.call("host.add", **fields)


class _OnCurrent(OperationForm):
    @classmethod
    def offered_for(cls, subject: Host) -> bool:
        return not subject.revoked_at


class NewCode(_OnCurrent, _ShowsCode):
    slug = "code"
    label = "New enrolment code"
    explanation = "For a code that has expired, or a reinstalled machine, which keeps its agents."

    @classmethod
    def offered_for(cls, subject: Host) -> bool:
        return subject.state in ("invited", "offline") and not hosts.is_own(subject)

    def perform(self, **fields: Any) -> Outcome:
        return self.call("host.add", name=self.subject.name, operator=self.subject.operator)


class Revoke(_OnCurrent):
    slug = "revoke"
    label = "Revoke"
    dangerous = True
    explanation = "The host is cut off for good. Its agents are retired, and their open mail becomes dead letters."

    def prepare(self) -> None:
        if hosts.is_own(self.subject):
            loss = "Its agents are retired for good, and their open mail becomes dead letters."
            self.explanation = f"{hosts.AFTER_REVOKING_OWN_HOST} {loss}"

    def perform(self, **fields: Any) -> Outcome:
        return self.call("host.revoke", name=self.subject.name)


@admin.register(Host, site=site)
class HostAdmin(LedgerAdmin):
    when_empty = "A host is a machine whose daemon connects its agents to this hub."
    detail_template = "console/host.html"
    list_display = ["name", "state_", "live_agents", "role", "daemon", "seen"]
    list_filter = [
        tabs(
            current=where(revoked_at=None),
            duplicated=among(alerts.duplicated_hosts.all_rows),
            revoked=where(revoked_at__isnull=False),
        )
    ]
    search_fields = ["name"]
    ordering = ["name"]
    adding = Add
    operations = [NewCode, Revoke]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Host]:
        return Host.objects.annotate(live=Count("agents", filter=~Q(agents__status=Agent.Status.OFFLINE)))

    def detail(self, request: HttpRequest, subject: Host) -> dict[str, Any]:
        agents = subject.agents.filter(retired_at=None).order_by("-seen_at")[: limits.LISTED_AGENTS]
        return {"agents": agents, "why_not_start": why_not_start(subject)}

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
