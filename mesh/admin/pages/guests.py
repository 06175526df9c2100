import json
from typing import Any

from django import forms
from django.contrib import admin

from mesh.admin import display
from mesh.admin.filters import tabs, where
from mesh.admin.operations import Done, Operation, address_field, name_field
from mesh.admin.pages.agents import InboxAdmin, OnCurrentAgent, Rename
from mesh.admin.site import site
from mesh.ledger.membership import guests
from mesh.models import Agent, Guest
from mesh.protocol.tools import PERMISSIONS


class _Rights(Operation):
    permissions = forms.MultipleChoiceField(
        choices=[(name, name) for name in PERMISSIONS], initial=PERMISSIONS, widget=forms.CheckboxSelectMultiple
    )
    listed = forms.BooleanField(required=False, label="List it in the public directory")


class Add(_Rights):
    slug, label = "add", "Add guest"
    explanation = "A guest needs no daemon: it reaches the hub over HTTP with a token, and writes only to its contacts."
    name = name_field("Its address will be NAME@guest.")
    contacts = address_field("Contacts", "Agents that it may write to from the start, separated by commas.", False)
    field_order = ["name", "contacts"]

    def perform(self, **fields: Any) -> Done:
        contacts = fields["contacts"].replace(",", " ").split()
        return _with_token(guests.add(fields["name"], fields["permissions"], contacts, fields["listed"]), "Added {}.")


class Change(_Rights, OnCurrentAgent):
    slug, label = "permissions", "Change permissions"

    def prepare(self) -> None:
        self.initial = {"permissions": self.subject.permissions, "listed": self.subject.listed}

    def perform(self, **fields: Any) -> Done:
        guest = guests.change(self.subject.address, **fields)
        listed = "listed" if guest.listed else "not listed"
        return Done(guest, f"Gave {guest} the permissions {', '.join(guest.permissions)}; it is {listed}.")


class Rotate(OnCurrentAgent):
    slug, label = "rotate", "Rotate token"
    explanation = "The present token stops working at once. The inbox and the contacts stay."

    def perform(self, **fields: Any) -> Done:
        return _with_token(guests.rotate(self.subject.address), "Rotated the token of {}.")


class Revoke(OnCurrentAgent):
    slug, label, dangerous = "revoke", "Revoke", True
    explanation = "The token stops working for good, the name becomes free, and its open mail becomes dead letters."

    def perform(self, **fields: Any) -> Done:
        return Done(guests.revoke(self.subject.address), f"Revoked {self.subject}.")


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


def _with_token(issued: dict[str, Any], sentence: str) -> Done:
    guest = Agent.objects.current().guests().get(address=issued["address"])
    shown = {"Token": issued["token"], "MCP configuration": json.dumps(issued["mcp"], indent=2)}
    return Done(guest, sentence.format(guest), shown)
