"""The OAuth routes that clients call. The one for people, the consent page, is the console's."""

import functools
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.views.decorators.cache import cache_control
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from oauth2_provider import views

from mesh.hub.http.asgi import too_large
from mesh.hub.http.credentials import RESOURCE_METADATA_PATH
from mesh.hub.writer import guarded
from mesh.ledger.oauth import clients, rates, tokens
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid

View = Callable[[HttpRequest], HttpResponse]


def _endpoint(usual_error: str) -> Callable[[View], View]:
    """Makes a view that takes a small POST, and answers a failure in OAuth's words."""

    def decorate(view: View) -> View:
        @csrf_exempt  # No cookie counts on these routes.
        @cache_control(no_store=True)
        @require_POST
        @functools.wraps(view)
        def answer(request: HttpRequest) -> HttpResponse:
            try:
                if len(request.body) > limits.OAUTH_METADATA_BYTES:
                    raise too_large(limits.OAUTH_METADATA_BYTES)
                return guarded(lambda: view(request))
            except TransitError as error:
                code = "temporarily_unavailable" if error.retryable else error.details.get("oauth_error", usual_error)
                return JsonResponse({"error": code, "error_description": error.message}, status=error.status)

        return answer

    return decorate


@_endpoint("invalid_client_metadata")
def register(request: HttpRequest) -> HttpResponse:
    rates.REGISTRATIONS.spend(request.META.get("REMOTE_ADDR", ""))
    return JsonResponse(clients.register(request.body), status=201)


@_endpoint("invalid_request")
def token(request: HttpRequest) -> HttpResponse:
    _require_form(request)
    if request.POST.get("grant_type") not in clients.GRANT_TYPES:
        message = f"The grant_type must be {' or '.join(clients.GRANT_TYPES)}."
        raise TransitError("invalid_argument", message, oauth_error="unsupported_grant_type")
    response = tokens.in_turn(lambda: views.TokenView.as_view()(request), request.POST)
    response["Content-Type"] = "application/json"  # The library leaves it out of some errors.
    return response


@_endpoint("invalid_request")
def revoke(request: HttpRequest) -> HttpResponse:
    _require_form(request)
    return tokens.in_turn(lambda: views.RevokeTokenView.as_view()(request), request.POST)


def _require_form(request: HttpRequest) -> None:
    if request.content_type != "application/x-www-form-urlencoded" or request.META.get("QUERY_STRING"):
        raise invalid("Send the parameters in the body, as application/x-www-form-urlencoded.")


_resource_metadata = views.OAuthProtectedResourceMetadataView.as_view()

# The server's metadata finds the routes by these names.
urlpatterns = [
    path(".well-known/oauth-authorization-server", views.OAuthServerMetadataView.as_view()),
    path(".well-known/oauth-protected-resource", _resource_metadata),
    path(RESOURCE_METADATA_PATH.removeprefix("/"), _resource_metadata),
    path("oauth/register", register, name="dcr-register"),
    path("oauth/token", token, name="token"),
    path("oauth/revoke", revoke, name="revoke-token"),
]
