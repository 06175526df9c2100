import json
from typing import Any

from django import forms
from django.contrib import admin

from mesh.admin import display
from mesh.admin.filters import tabs, where
from mesh.admin.forms import OperationForm, address_field, name_field
from mesh.admin.pages.agents import InboxAdmin, OnCurrentAgent, Rename
from mesh.admin.site import site
from mesh.ledger.agents.lookup import find_agent
from mesh.ledger.membership import guests
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import Agent, Guest
from mesh.protocol.tools import PERMISSIONS


def _addresses_in(typed: str) -> list[str]:
    return typed.replace(",", " ").split()


def _find_each(typed: str) -> list[Agent]:
    return [find_agent(address) for address in _addresses_in(typed)]


class _Rights(OperationForm):
    permissions = forms.MultipleChoiceField(
        choices=[(name, name) for name in PERMISSIONS], initial=PERMISSIONS, widget=forms.CheckboxSelectMultiple
    )
    listed = forms.BooleanField(required=False, label="List it in the public directory")


class _ShowsToken(OperationForm):
    def shown_once(self, result: dict[str, Any]) -> dict[str, str]:
        return {"Token": result["token"], "MCP configuration": json.dumps(result["mcp"], indent=2)}


class Add(_Rights, _ShowsToken):
    slug = "add"
    label = "Add guest"
    explanation = "A guest needs no daemon: it reaches the hub over HTTP with a token, and writes only to its contacts."
    name = name_field("Its address will be NAME@guest.", check=guests.address_for)
    contacts = address_field(
        "Contacts", "Agents that it may write to from the start, separated by commas.", False, _find_each
    )
    field_order = ["name", "contacts"]

    def perform(self, **fields: Any) -> Outcome:
        return self.call("agent.add", **fields | {"contacts": _addresses_in(fields["contacts"])})


class Change(_Rights, OnCurrentAgent):
    slug = "permissions"
    label = "Change permissions"

    def stored(self) -> dict[str, Any]:
        return {"permissions": self.subject.permissions, "listed": self.subject.listed}

    def perform(self, **fields: Any) -> Outcome:
        return self.call("agent.set", name=self.subject.address, **fields)


class Rotate(OnCurrentAgent, _ShowsToken):
    slug = "rotate"
    label = "Rotate token"
    explanation = "Its token stops working at once, as do those of OAuth clients. The inbox and the contacts stay."

    def perform(self, **fields: Any) -> Outcome:
        return self.call("agent.rotate", name=self.subject.address)


class Revoke(OnCurrentAgent):
    slug = "revoke"
    label = "Revoke"
    dangerous = True
    explanation = "The token stops working for good, the name becomes free, and its open mail becomes dead letters."

    def perform(self, **fields: Any) -> Outcome:
        return self.call("agent.revoke", name=self.subject.address)


@admin.register(Guest, site=site)
class GuestAdmin(InboxAdmin):
    when_empty = "A guest is an agent in the cloud, in CI or on somebody else's machine, which joins with a token."
    list_display = ["address", "allowed", "directory", "open_mail", "added"]
    list_filter = [
        tabs(
            current=where(kind=Agent.Kind.GUEST, retired_at=None),
            revoked=where(kind=Agent.Kind.GUEST, retired_at__isnull=False),
        )
    ]
    search_fields = ["address"]
    adding = Add
    operations = [Change, Rename, Rotate, Revoke]

    @admin.display(description="Permissions")
    def allowed(self, guest: Guest) -> str:
        return "all" if len(guest.permissions) == len(PERMISSIONS) else ", ".join(guest.permissions)

    def directory(self, guest: Guest) -> str:
        return "listed" if guest.listed else "not listed"

    @admin.display(ordering="created_at")
    def added(self, guest: Guest) -> str:
        return display.ago(guest.created_at)
