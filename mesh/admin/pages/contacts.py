from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from mesh.admin import display
from mesh.admin.base import LedgerAdmin
from mesh.admin.filters import among, tabs, where
from mesh.admin.forms import OperationForm
from mesh.admin.site import site
from mesh.ledger.operator import alerts
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import Contact


class _Decision(OperationForm):
    instant = True

    @classmethod
    def offered_for(cls, subject: Contact) -> bool:
        return subject.state == Contact.State.PENDING


class Accept(_Decision):
    slug = "accept"
    label = "Accept"

    def perform(self, **fields: Any) -> Outcome:
        return self.call("contact.accept", id=self.subject.uid)


class Reject(_Decision):
    slug = "reject"
    label = "Reject"
    dangerous = True

    def perform(self, **fields: Any) -> Outcome:
        return self.call("contact.reject", id=self.subject.uid)


@admin.register(Contact, site=site)
class ContactAdmin(LedgerAdmin):
    when_empty = "Direct messages to or from a guest need an accepted contact. You can decide requests for any agent."
    detail_template = "console/contact.html"
    list_display = ["from_", "to", "note_", "state_", "asked"]
    list_filter = [
        tabs(
            all=where(),
            requests=among(alerts.contact_requests),
            accepted=where(state=Contact.State.ACCEPTED),
            rejected=where(state=Contact.State.REJECTED),
        )
    ]
    search_fields = ["requester__address", "addressee__address"]
    ordering = ["-requested_at"]
    operations = [Accept, Reject]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Contact]:
        return Contact.objects.filter(shown=True).select_related("requester", "addressee")

    @admin.display(description="From")
    def from_(self, contact: Contact) -> str:
        return contact.requester.address

    def to(self, contact: Contact) -> str:
        return str(contact.addressee or contact.address)

    @admin.display(description="Note")
    def note_(self, contact: Contact) -> str:
        return display.excerpt(contact.note)

    @admin.display(description="State", ordering="state")
    def state_(self, contact: Contact) -> str:
        return display.badge(contact.state)

    @admin.display(ordering="requested_at")
    def asked(self, contact: Contact) -> str:
        return display.ago(contact.requested_at)
