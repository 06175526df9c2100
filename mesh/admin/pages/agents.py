"""Fleet agents: what each is doing, its name and its screen."""

from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html

from mesh.admin import display
from mesh.admin.base import LedgerAdmin, may_act
from mesh.admin.filters import among, tabs, where
from mesh.admin.forms import OperationForm, name_field
from mesh.admin.pages.started_agents import Start, Stop
from mesh.admin.site import site
from mesh.ledger.agents.visibility import Exposure, exposes
from mesh.ledger.delivery import stalls, wake_limit
from mesh.ledger.membership import contacts
from mesh.ledger.operator import alerts, conversations, delivery_list
from mesh.ledger.operator.catalogue import Outcome
from mesh.ledger.operator.team import work
from mesh.ledger.spawning.agents import read_screen, why_not_start
from mesh.models import Agent, Delivery, Request
from mesh.protocol import presence
from mesh.protocol.errors import TransitError

_LATEST = 10
_TWO_LINES = '<span class="t-two-lines">{}<span class="t-faint">{}</span></span>'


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
        agents = self.model.objects.select_related("host").annotate(waiting=Subquery(waiting.values("count")))
        return work.with_open_requests(agents)

    def detail(self, request: HttpRequest, subject: Agent) -> dict[str, Any]:
        return contacts.list_contacts(subject) | {
            "chat": conversations.chat_with(subject),
            "page": work.browse(Request.State.OPEN, stalls.find_stalled(), subject),
            "can_start": subject.host and not why_not_start(subject.host),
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
    list_display = ["address", "status_", "harness_", "working_on", "requests", "open_mail", "seen"]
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
    adding = Start
    operations = [Rename, Release, Stop]

    def get_urls(self) -> list[URLPattern]:
        screen = path("<slug:key>/screen/", self.admin_site.admin_view(self.screen_view), name="mesh_agent_screen")
        return [screen, *super().get_urls()]

    def screen_view(self, request: HttpRequest, key: str) -> HttpResponse:
        """A screen may show keys and source code, which are not for a viewer."""
        if not may_act(request):
            raise PermissionDenied
        agent = self._find(request, key)
        context = {"subject": agent, "title": f"Screen of {agent}"}
        try:
            if not agent.has_window:  # Somebody else may have its address by now.
                raise TransitError("not_found", f"{agent} has no window; only an agent that Transit runs has a screen.")
            context["text"] = read_screen(agent.address)["text"]
        except TransitError as error:
            context["problem"] = error.message
        return self._page(request, "console/screen.html", context)

    @admin.display(description="Status", ordering="status")
    def status_(self, agent: Agent) -> str:
        if not agent.attention:
            return display.status(agent)
        detail = format_html(" · {}", display.excerpt(agent.detail, 30)) if agent.detail else ""
        lasted = display.lasted(agent.attention_since)
        return format_html(_TWO_LINES, display.status(agent), format_html("{}{}", lasted, detail))

    @admin.display(description="Harness", ordering="harness")
    def harness_(self, agent: Agent) -> str:
        return display.excerpt(agent.harness)

    def working_on(self, agent: Agent) -> str:
        place = display.checkout(agent) if agent.repo else display.excerpt(agent.cwd)
        return format_html(_TWO_LINES, place, display.excerpt(agent.title))

    @admin.display(description="Open requests", ordering="owes")
    def requests(self, agent: Any) -> str:
        counts = [(agent.owes, "to answer"), (agent.awaits, "asked")]
        if not (words := ", ".join(f"{count:,}\N{NO-BREAK SPACE}{what}" for count, what in counts if count)):
            return ""
        url = reverse("admin:mesh_request_changelist")
        return format_html('<a class="t-link" href="{}?agent={}">{}</a>', url, agent.pk, words)

    @admin.display(ordering="seen_at")
    def seen(self, agent: Agent) -> str:
        return display.ago(agent.seen_at) if agent.status == Agent.Status.OFFLINE else "now"
