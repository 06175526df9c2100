"""A client's request for consent, and the redirect that answers it."""

import re

from django.conf import settings
from django.http import HttpRequest
from oauth2_provider.exceptions import FatalClientError, OAuthToolkitError
from oauth2_provider.oauth2_backends import get_oauthlib_core
from oauthlib.common import add_params_to_uri
from oauthlib.oauth2 import AccessDeniedError, InvalidRequestError, OAuth2Error

from mesh.ledger.db.transactions import atomic
from mesh.ledger.oauth import clients, tokens
from mesh.models import Agent
from mesh.protocol.errors import invalid

_S256_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")


class SentBack(Exception):
    """The request is wrong in a way that its client is told of, at `url`."""

    def __init__(self, url: str) -> None:
        self.url = url


class Authorization:
    """A request that has been checked. One with no known client or redirect URI raises a `TransitError` instead."""

    def __init__(self, request: HttpRequest) -> None:
        self._request = request
        self._core = get_oauthlib_core()
        if not request.GET.get("client_id") or "%00" in request.get_full_path():
            raise invalid("This is not a client's request for consent; start from the client.")
        self.client = clients.find(request.GET["client_id"])
        try:
            self._scopes, self._checked = self._core.validate_authorization_request(request)
        except FatalClientError as failure:
            reason = failure.oauthlib_error.description.rstrip(".")
            raise invalid(f"The client's request is wrong ({reason}); start again from the client.") from None
        except OAuthToolkitError as failure:
            raise SentBack(self._url_of(failure.oauthlib_error, failure.oauthlib_error.redirect_uri)) from None
        except ValueError:
            raise invalid("The client's request is not properly encoded; start again from the client.") from None
        self.redirect_uri: str = self._checked["redirect_uri"]
        try:
            self._check_challenge()
            tokens.check_resources(request.GET.getlist("resource"))
        except OAuth2Error as error:
            raise SentBack(self._url_of(error, self.redirect_uri)) from None

    @atomic
    def allow(self, guest: Agent) -> str:
        """Gives the consent, and the URL that takes the code to the client."""
        credentials = self._checked | {"guest": guest}
        return self._core.create_authorization_response(self._request, self._scopes, credentials, allow=True)[0]

    def deny(self) -> str:
        return self._url_of(AccessDeniedError(), self.redirect_uri)

    def _check_challenge(self) -> None:
        is_s256 = self._checked["code_challenge_method"] == "S256"
        if not is_s256 or not _S256_CHALLENGE.fullmatch(self._checked["code_challenge"]):
            raise InvalidRequestError("Give a code_challenge that is made with the code_challenge_method S256.")

    def _url_of(self, error: OAuth2Error, redirect_uri: str) -> str:
        """The library leaves the issuer out of its errors, where RFC 9207 requires it too."""
        error.state = self._request.GET.get("state")
        return add_params_to_uri(redirect_uri, [*error.twotuples, ("iss", settings.TRANSIT_ISSUER)])
