"""Codes and tokens. django-oauth-toolkit issues and rotates them, and this ties each to its consent."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, TypeVar

from django.conf import settings
from django.db.models import Q
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from oauth2_provider.models import AccessToken, Application, Grant, RefreshToken
from oauth2_provider.oauth2_backends import OAuthLibCore
from oauth2_provider.oauth2_validators import OAuth2Validator, validate_resource_as_url_prefix
from oauthlib.common import Request
from oauthlib.oauth2.rfc6749.errors import CustomOAuth2Error

from mesh.ledger.db.transactions import atomic, in_batches
from mesh.ledger.membership import consents
from mesh.ledger.oauth import clients, rates
from mesh.models import Consent
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_secret, secret_hash

R = TypeVar("R")

_BATCH = 200
_PARAMETERS = (
    *("grant_type", "client_id", "client_secret", "resource"),
    *("code", "code_verifier", "redirect_uri", "refresh_token", "token", "token_type_hint"),
)


def authenticate(token: str) -> Consent:
    """Only `/mcp` calls this, and so a token is good nowhere else."""
    live = RefreshToken.objects.filter(
        access_token__token_checksum=secret_hash(token), access_token__expires__gt=timezone.now(), revoked=None
    )
    found = Consent.objects.current().select_related("guest").filter(token_family__in=live.values("token_family"))
    if consent := found.first():
        return consent
    raise TransitError("unauthorized", "The access token is wrong, expired or revoked; refresh it, or connect again.")


def in_turn(work: Callable[[], R], parameters: Mapping[str, Any]) -> R:
    """Runs a request to the token or revocation endpoint as one transaction, so that a code or token is spent once.

    One that names no stored code or token can change nothing, and must not hold up the writers.
    """
    hashes = [secret_hash(parameters.get(name, "")) for name in ("code", "refresh_token", "token")]
    may_write = Grant.objects.filter(code__in=hashes).exists() or any(
        model.objects.filter(token_checksum__in=hashes).exists() for model in (RefreshToken, AccessToken)
    )
    return atomic(work)() if may_write else work()


def check_resources(asked: list[str]) -> None:
    """A client may name `/mcp`, the hub, or nothing. Its token is for `/mcp` in each case."""
    for resource in filter(None, asked):
        try:
            is_ours = validate_resource_as_url_prefix(settings.TRANSIT_MCP_URL, [resource])
        except ValueError:
            is_ours = False
        if not is_ours:
            raise CustomOAuth2Error("invalid_target", f"The only resource here is {settings.TRANSIT_MCP_URL}.")


def new_access_token(request: Request) -> str:
    return new_secret("tra")


def new_refresh_token(request: Request) -> str:
    return new_secret("trr")


def prune() -> None:
    """Deletes what can no longer be used. A spent refresh token stays for a while, so that its reuse is noticed."""
    now = timezone.now()
    has_consent = Q(token_family__in=Consent.objects.values("token_family"))
    long_spent = Q(revoked__lt=now - timedelta(seconds=limits.OAUTH_REFRESH_SECONDS))
    for useless in (
        Grant.objects.filter(expires__lt=now),
        RefreshToken.objects.filter(~has_consent | long_spent),
        AccessToken.objects.filter(refresh_token=None),
    ):
        _delete_all(useless)
    clients.forget_unused()


def _delete_all(rows: Any) -> None:
    def delete_some() -> bool:
        if pks := list(rows.values_list("pk", flat=True)[:_BATCH]):
            atomic(rows.filter(pk__in=pks).delete)()
        return len(pks) == _BATCH

    in_batches(delete_some)


class Backend(OAuthLibCore):
    def extract_body(self, request: HttpRequest) -> list[tuple[str, str]]:
        """oauthlib makes each parameter an attribute of its request, where the validator keeps its own findings."""
        return [(name, value) for name, value in super().extract_body(request) if name in _PARAMETERS]


class Validator(OAuth2Validator):
    """oauthlib calls these in the course of a request."""

    def validate_redirect_uri(self, client_id: str, uri: str, request: Request, *rest: Any, **options: Any) -> bool:
        return clients.is_safe_redirect(uri) and super().validate_redirect_uri(client_id, uri, request)

    def validate_scopes(self, client_id: str, scopes: list[str], client: Application, request: Request) -> bool:
        """The guest's permissions decide what a token may do, so whatever a client asks for, it gets the one scope."""
        request.scopes = self.get_default_scopes(client_id, request)
        return True

    def save_authorization_code(self, client_id: str, code: dict[str, str], request: Request) -> None:
        client, user = request.client, request.user
        consents.give(request.guest, client_id, client.name, request.redirect_uri, user.username, code["code"])
        clients.mark_used(client, user)
        request.resource, request.nonce, request.claims = [settings.TRANSIT_MCP_URL], None, None
        super().save_authorization_code(client_id, {"code": secret_hash(code["code"])}, request)

    def validate_code(self, client_id: str, code: str, client: Application, request: Request) -> bool:
        request.code = secret_hash(code)  # Every later step looks the code up as it is stored.
        request.consent = Consent.objects.current().filter(code_hash=request.code).first()
        return bool(request.consent) and super().validate_code(client_id, request.code, client, request)

    def validate_refresh_token(self, refresh_token: str, client: Application, request: Request) -> bool:
        request.consent = _consent_of(client, token_checksum=secret_hash(refresh_token))
        if not request.consent:
            return False
        if super().validate_refresh_token(refresh_token, client, request):
            return True
        consents.revoke(request.consent)  # It was spent, so two parties hold the client's tokens.
        return False

    def save_bearer_token(self, token: dict[str, Any], request: Request, *rest: Any, **options: Any) -> None:
        check_resources([value for name, value in request.decoded_body if name == "resource"])
        rates.TOKENS.spend(request.consent.uid)
        request.resource = None  # The library then takes that of the code, or of the refresh token.
        super().save_bearer_token(token, request)
        issued = RefreshToken.objects.filter(token_checksum=secret_hash(token["refresh_token"]))
        issued.update(token_family=request.consent.token_family)
        consents.renew(request.consent)
        clients.mark_used(request.client, request.user)

    def revoke_token(self, token: str, token_type_hint: str, request: Request) -> None:
        for column in ("token_checksum", "access_token__token_checksum"):
            if consent := _consent_of(request.client, **{column: secret_hash(token)}):
                consents.revoke(consent)

    def _load_application(self, client_id: str, request: Request) -> Application | None:
        """The library would fetch a document here, for anybody, and in the middle of a transaction."""
        request.client = Application.objects.filter(client_id=client_id).first() if "\0" not in str(client_id) else None
        return request.client

    def _check_secret(self, provided_secret: str, stored_secret: str) -> bool:
        return constant_time_compare(clients.secret_as_stored(provided_secret), stored_secret)


def _consent_of(client: Application, **token: str) -> Consent | None:
    """Finds the consent behind one of this client's refresh tokens, whether or not that is spent."""
    families = RefreshToken.objects.filter(application=client, **token).values("token_family")
    return Consent.objects.current().filter(token_family__in=families).first()
