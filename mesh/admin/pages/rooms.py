from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest

from mesh.admin import display
from mesh.admin.base import LedgerAdmin
from mesh.admin.filters import tabs, where
from mesh.admin.forms import OperationForm, address_field, name_field
from mesh.admin.site import site
from mesh.ledger.operator import conversations
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import Room
from mesh.protocol.addresses import parse_room


class Create(OperationForm):
    slug = "add"
    label = "Create room"
    name = name_field("Lower-case letters, digits and hyphens, such as ops.", check=parse_room)
    policy = forms.ChoiceField(
        choices=[(Room.Policy.OPEN, "Open: any fleet agent may join"), (Room.Policy.INVITE, "Invite: you add members")]
    )

    def perform(self, **fields: Any) -> Outcome:
        return self.call("room.create", **fields)


class _OnCurrent(OperationForm):
    @classmethod
    def offered_for(cls, subject: Room) -> bool:
        return not subject.deleted_at


class AddMember(_OnCurrent):
    slug = "add-member"
    label = "Add member"
    address = address_field("Agent", "A fleet agent or a guest.")

    def perform(self, **fields: Any) -> Outcome:
        return self.call("room.add", name=self.subject.name, **fields)


class RemoveMember(_OnCurrent):
    slug = "remove-member"
    label = "Remove member"
    instant = True
    address = address_field("Agent")

    def perform(self, **fields: Any) -> Outcome:
        return self.call("room.remove", name=self.subject.name, **fields)


class Delete(_OnCurrent):
    slug = "delete"
    label = "Delete"
    dangerous = True
    explanation = "Its members leave and the name becomes free. Its posts stay in the ledger."

    def perform(self, **fields: Any) -> Outcome:
        return self.call("room.delete", name=self.subject.name)


@admin.register(Room, site=site)
class RoomAdmin(LedgerAdmin):
    when_empty = "A post in a room reaches every member. Agents can create rooms too."
    detail_template = "console/room.html"
    list_display = ["room", "policy", "members", "last_seq", "created"]
    list_filter = [tabs(current=where(deleted_at=None), deleted=where(deleted_at__isnull=False))]
    search_fields = ["name"]
    ordering = ["name"]
    adding = Create
    operations = [AddMember, Delete]
    inline_operations = [RemoveMember]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Room]:
        return Room.objects.annotate(member_count=Count("memberships"))

    def detail(self, request: HttpRequest, subject: Room) -> dict[str, Any]:
        return {
            "memberships": subject.memberships.select_related("agent").order_by("agent__address"),
            "chat": conversations.chat_with(subject),
        }

    @admin.display(ordering="name")
    def room(self, room: Room) -> str:
        return room.address

    @admin.display(ordering="member_count")
    def members(self, room: Any) -> int:
        return room.member_count

    @admin.display(ordering="created_at")
    def created(self, room: Room) -> str:
        return display.ago(room.created_at)
