"""The consent page, on which an operator lets an OAuth client act as a guest."""

from typing import Any, cast
from urllib.parse import urlsplit

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import MAX_URL_LENGTH

from mesh.admin import sign_in
from mesh.admin.base import may_act, suggested_addresses
from mesh.admin.pages import guests
from mesh.admin.site import site
from mesh.ledger.db.transactions import atomic
from mesh.ledger.oauth.authorizing import Authorization, WrongRequest
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import Agent
from mesh.protocol.addresses import is_loopback_url
from mesh.protocol.errors import TransitError
from mesh.protocol.text import quoted_words

_NEW = "new"


class Allow(guests.Add):
    """The form that adds a guest, with the choice of one that exists instead."""

    slug = "allow"
    label = "Allow"
    guest = forms.ChoiceField(label="It becomes")
    field_order = ["guest", "name", "contacts"]
    use_required_attribute = False  # Denying needs no field, and a guest that exists only one.

    def __init__(self, request: HttpRequest, authorization: Authorization) -> None:
        self.authorization = authorization
        super().__init__(request)

    def prepare(self) -> None:
        self.initial = {}  # The query is the client's, which must not choose its guest or its contacts.
        del self.fields["name"].widget.attrs["autofocus"]  # Keys that were meant for another window must not consent.
        # A guest goes by its id, so that a page left open cannot reach whoever has taken its name since.
        existing = [
            (guest.uid, f"{guest.address}, with {', '.join(guest.permissions)}")
            for guest in Agent.objects.current().guests().order_by("address")
        ]
        cast(forms.ChoiceField, self.fields["guest"]).choices = [(_NEW, "A new guest"), *existing]

    def clean(self) -> None:
        if self.data.get("guest") != _NEW:
            for of_new_guest in self.fields.keys() - {"guest"}:
                self.errors.pop(of_new_guest, None)

    @atomic
    def perform(self, **fields: Any) -> Outcome:
        if (uid := fields.pop("guest")) != _NEW:
            guest = Agent.objects.current().guests().filter(uid=uid).first()
        else:
            # The new guest's own token is shown to nobody. Rotating it gives one, should it ever be needed.
            guest = cast(Agent, super().perform(**fields).subject)
        if not guest:
            raise TransitError("conflict", "That guest has just been revoked; choose another.")
        url = self.authorization.allow(guest)
        client, host = quoted_words(self.authorization.client.name), urlsplit(self.authorization.redirect_uri).hostname
        outcome = self.record(f"Let the OAuth client {client}, which returns to {host}, act as {guest}.", guest)
        return outcome._replace(result={"url": url})


def authorize(request: HttpRequest) -> HttpResponse:
    # Django's sign-in page leads back to no longer a URL.
    if len(request.get_full_path()) > MAX_URL_LENGTH:
        message = f"The client's request is over {MAX_URL_LENGTH:,} characters; it must send a shorter state."
        return HttpResponse(message, content_type="text/plain", status=414)
    response = site.admin_view(_ask)(request)
    if may_act(request):
        sign_in.forget_way_back(response)
    else:
        sign_in.remember_way_back(request, response)
    if policy := response.get("Content-Security-Policy"):
        # Chromium holds a form's redirects to `form-action` too, and a client may redirect on to anywhere.
        directives = [each for each in policy.split("; ") if not each.startswith("form-action")]
        response["Content-Security-Policy"] = "; ".join(directives)
    return response


def _ask(request: HttpRequest) -> HttpResponse:
    try:
        if not may_act(request):
            message = "Only an operator can connect a client; open a link from `transit admin` in this browser."
            raise TransitError("forbidden", message)
        authorization = Authorization(request)
    except WrongRequest as error:
        return _page(request, {"problem": error.message, "way_back": error.url, "returns_to": error.host}, 400)
    except TransitError as error:
        return _page(request, {"problem": error.message}, 403 if error.code == "forbidden" else 400)
    if "deny" in request.POST:
        return redirect(authorization.deny())
    form = Allow(request, authorization)
    if form.is_bound and (outcome := form.attempt()):
        return redirect(outcome.result["url"])
    client, redirect_uri = authorization.client, authorization.redirect_uri
    context = {
        "form": form,
        "addresses": suggested_addresses,
        "client": client,
        "publisher": urlsplit(client.client_id).hostname,
        "redirect_uri": redirect_uri,
        "returns_to": urlsplit(redirect_uri).hostname,
        "returns_locally": is_loopback_url(redirect_uri),
    }
    return _page(request, context)


def _page(request: HttpRequest, context: dict[str, Any], status: int = 200) -> HttpResponse:
    response = site.page(request, "console/consent.html", context | {"title": "Connect a client"})
    response.status_code = status
    return response
