"""Fleet agents and their names."""

from typing import Any

from django.contrib import admin
from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.http import HttpRequest

from mesh.admin import display
from mesh.admin.base import LedgerAdmin
from mesh.admin.filters import among, tabs, where
from mesh.admin.forms import OperationForm, name_field
from mesh.admin.site import site
from mesh.ledger.agents.visibility import Exposure, exposes
from mesh.ledger.delivery import wake_limit
from mesh.ledger.membership import contacts
from mesh.ledger.operator import alerts, conversations, delivery_list
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import Agent, Delivery
from mesh.protocol import presence

_LATEST = 10


class OnCurrentAgent(OperationForm):
    @classmethod
    def offered_for(cls, subject: Agent) -> bool:
        return not subject.retired_at and exposes(subject, Exposure.RENAME)


class Rename(OnCurrentAgent):
    slug = "rename"
    label = "Rename"
    explanation = "Its mail, rooms and contacts follow, and the old address forwards until somebody takes it."
    name = name_field("Lower-case letters, digits and hyphens.", "New name", check=str)  # It takes NAME@HOST too.

    def stored(self) -> dict[str, Any]:
        return {"name": self.subject.name}

    def perform(self, **fields: Any) -> Outcome:
        return self.call("name.rename", address=self.subject.address, new=fields["name"])


class Release(OnCurrentAgent):
    slug = "release"
    label = "Release name"
    dangerous = True
    explanation = "The name and its forwards become free, and its open mail becomes dead letters. Its history stays."

    @classmethod
    def offered_for(cls, subject: Agent) -> bool:
        is_offline = subject.status == Agent.Status.OFFLINE
        return super().offered_for(subject) and exposes(subject, Exposure.RELEASE) and is_offline

    def perform(self, **fields: Any) -> Outcome:
        return self.call("name.release", address=self.subject.address)


class InboxAdmin(LedgerAdmin):
    """What the pages of fleet agents and of guests share."""

    detail_template = "console/agent.html"
    ordering = ["address"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Agent]:
        waiting = Delivery.objects.filter(agent=OuterRef("pk"), open=True).values("agent").annotate(count=Count("pk"))
        return self.model.objects.select_related("host").annotate(waiting=Subquery(waiting.values("count")))

    def detail(self, request: HttpRequest, subject: Agent) -> dict[str, Any]:
        return contacts.list_contacts(subject) | {
            "chat": conversations.chat_with(subject),
            "wake_limit": wake_limit.limit(),
            "wakes_again_at": wake_limit.has_room_at(subject),
            "forwards": subject.aliases.order_by("address"),
            "memberships": subject.memberships.select_related("room").order_by("room__name"),
            "latest": delivery_list.browse(delivery_list.Selection(agent=subject.pk)).deliveries[:_LATEST],
        }

    @admin.display(ordering="waiting")
    def open_mail(self, agent: Any) -> int:
        return agent.waiting or 0


@admin.register(Agent, site=site)
class AgentAdmin(InboxAdmin):
    when_empty = "An agent appears when a harness session starts on a host. Connect yours with `transit install`."
    list_display = ["address", "status_", "harness_", "working_on", "open_mail", "seen"]
    list_filter = [
        tabs(
            current=where(kind=Agent.Kind.FLEET, retired_at=None),
            live=where(status__in=[Agent.Status.IDLE, Agent.Status.BUSY]),
            needs_attention=among(alerts.agents_needing_attention),
            offline=where(kind=Agent.Kind.FLEET, retired_at=None, status=Agent.Status.OFFLINE),
            retired=where(kind=Agent.Kind.FLEET, retired_at__isnull=False),
            past_wake_limit=among(wake_limit.agents_past_it),
        )
    ]
    search_fields = presence.SEARCHED
    search_help_text = "Address, harness, folder, title, repository or branch"
    operations = [Rename, Release]

    @admin.display(description="Status", ordering="status")
    def status_(self, agent: Agent) -> str:
        return display.status(agent)

    @admin.display(description="Harness", ordering="harness")
    def harness_(self, agent: Agent) -> str:
        return display.excerpt(agent.harness)

    def working_on(self, agent: Agent) -> str:
        return display.excerpt(" · ".join(filter(None, [agent.detail, agent.title, agent.branch, agent.cwd])))

    @admin.display(ordering="seen_at")
    def seen(self, agent: Agent) -> str:
        return display.ago(agent.seen_at)
