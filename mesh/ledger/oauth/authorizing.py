"""A client's request for consent, and the redirect that answers it."""

import re
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest
from oauth2_provider.exceptions import FatalClientError, OAuthToolkitError
from oauth2_provider.oauth2_backends import get_oauthlib_core
from oauthlib.common import add_params_to_uri
from oauthlib.oauth2 import AccessDeniedError, InvalidRequestError, OAuth2Error

from mesh.ledger.db.transactions import atomic
from mesh.ledger.oauth import clients, tokens
from mesh.models import Agent
from mesh.protocol.errors import TransitError, invalid

_S256_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")


class WrongRequest(TransitError):
    """The request is wrong in a way that its client can be told of, at `url`.

    The operator chooses whether to go there. Anybody can register, so a redirect would lend the hub's name to any site.
    """

    def __init__(self, error: OAuth2Error, url: str) -> None:
        super().__init__("invalid_argument", _what_is_wrong(error))
        self.url, self.host = url, urlsplit(url).hostname


class Authorization:
    """A request that has been checked. A wrong one raises a `TransitError` instead."""

    def __init__(self, request: HttpRequest) -> None:
        self._request = request
        self._core = get_oauthlib_core()
        if not request.GET.get("client_id") or "%00" in request.get_full_path():
            raise invalid("This is not a client's request for consent; start from the client.")
        self.client = clients.find(request.GET["client_id"])
        try:
            self._scopes, self._checked = self._core.validate_authorization_request(request)
        except FatalClientError as failure:
            raise invalid(_what_is_wrong(failure.oauthlib_error)) from None
        except OAuthToolkitError as failure:
            cause = failure.oauthlib_error
            raise WrongRequest(cause, self._url_of(cause, cause.redirect_uri)) from None
        except ValueError:
            raise invalid("The client's request is not properly encoded; start again from the client.") from None
        self.redirect_uri: str = self._checked["redirect_uri"]
        try:
            self._check_challenge()
            tokens.check_resources(request.GET.getlist("resource"))
        except OAuth2Error as error:
            raise WrongRequest(error, self._url_of(error, self.redirect_uri)) from None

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


def _what_is_wrong(error: OAuth2Error) -> str:
    reason = (error.description or error.error).rstrip(".")
    return f"The client's request is wrong ({reason}); start again from the client."
