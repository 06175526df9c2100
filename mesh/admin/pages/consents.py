"""The OAuth clients that may act as guests, one row for each consent."""

from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from mesh.admin import display
from mesh.admin.base import LedgerAdmin
from mesh.admin.forms import OperationForm
from mesh.admin.site import site
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import Consent


class Revoke(OperationForm):
    slug = "revoke"
    label = "Revoke"
    dangerous = True
    explanation = "This client's tokens stop working at once. The guest stays, with its inbox and its other clients."

    def perform(self, **fields: Any) -> Outcome:
        return self.call("oauth.revoke", id=self.subject.uid)


class ConsentAdmin(LedgerAdmin):
    heading = "OAuth clients"
    when_empty = f"Give a client such as Claude or ChatGPT the URL `{settings.TRANSIT_MCP_URL}`, and it asks you here."
    list_display = ["client", "acts_as", "returned_to", "given_by", "given", "last_got_tokens"]
    list_select_related = ["guest"]
    search_fields = ["client_name", "guest__address", "redirect_uri"]
    ordering = ["-pk"]
    detail_template = "console/oauth_client.html"
    operations = [Revoke]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Consent]:
        return super().get_queryset(request).current()

    def client(self, consent: Consent) -> str:
        return display.excerpt(consent.client_name)

    def acts_as(self, consent: Consent) -> str:
        return display.link(consent.guest)

    def returned_to(self, consent: Consent) -> str:
        return urlsplit(consent.redirect_uri).hostname or ""

    @admin.display(ordering="created_at")
    def given(self, consent: Consent) -> str:
        return display.ago(consent.created_at)

    @admin.display(ordering="renewed_at")
    def last_got_tokens(self, consent: Consent) -> str:
        return display.ago(consent.renewed_at)


if settings.TRANSIT["oauth"]:
    site.register(Consent, ConsentAdmin)
