"""Clients, which either register themselves or have the URL of a metadata document as their id."""

import codecs
import re
import unicodedata
from datetime import timedelta
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from django.db.models import Q
from django.utils import timezone
from oauth2_provider.models import Application

from mesh.ledger.db.transactions import atomic
from mesh.ledger.oauth import documents
from mesh.models import Consent, User
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.ids import new_secret, secret_hash
from mesh.protocol.text import label, quoted

GRANT_TYPES = ["authorization_code", "refresh_token"]

_NAME_CODE_POINTS = 80
_DOCUMENT_AGE = timedelta(minutes=5)
_UNUSED_AGE = timedelta(days=1)
_ABANDONED_AGE = timedelta(days=90)
# These leave a browser no room to find another host in the URI than the one that the consent page shows.
_REST = r"(:\d{1,5})?([/?][\w.~%!$&'()*+,;=:@/?-]*)?"
_REDIRECT_URI = re.compile(rf"(https://[a-zA-Z\d.-]+|http://(localhost|127\.0\.0\.1|\[::1\])){_REST}", re.ASCII)


class _Metadata(msgspec.Struct):
    """What the hub reads of RFC 7591's metadata, in a registration and in a document alike."""

    redirect_uris: Annotated[list[str], msgspec.Meta(max_length=limits.OAUTH_REDIRECT_URIS)]
    client_id: str | None = None
    client_name: str | None = None
    grant_types: list[str] | None = None
    token_endpoint_auth_method: str | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None

    def offers(self, method: str) -> bool:
        return method in (self.token_endpoint_auth_method, *(self.token_endpoint_auth_methods_supported or ()))


def register(body: bytes) -> dict[str, Any]:
    """Gives RFC 7591's answer. A registration gives no right, and cannot be changed afterwards."""
    metadata = _read(body)
    method = "none" if metadata.offers("none") else metadata.token_endpoint_auth_method or "client_secret_basic"
    if method not in ("none", "client_secret_basic", "client_secret_post"):
        raise invalid(f"The hub cannot authenticate a client by {quoted(method)}; use none, or a client secret.")
    secret = "" if method == "none" else new_secret("trc")
    client = _save(new_secret("client"), metadata, secret, registration_source=Application.RegistrationSource.DCR)
    answer = {
        "client_id": client.client_id,
        "client_id_issued_at": int(client.created.timestamp()),
        "client_name": client.name,
        "redirect_uris": client.redirect_uris.split(),
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    }
    return answer | ({"client_secret": secret, "client_secret_expires_at": 0} if secret else {})


def find(client_id: str) -> Application:
    """Finds the client that asks for consent. This alone fetches documents, so no stranger can make the hub do so."""
    known = Application.objects.filter(client_id=client_id).first()
    if known and (not known.cimd_expires_at or known.cimd_expires_at > timezone.now()):
        return known
    if "://" not in client_id:
        raise TransitError("not_found", "The hub does not know this client; remove the hub from it, and add it again.")
    metadata = _read(documents.fetch(client_id))
    if metadata.client_id != client_id:
        raise invalid("The client's document names another client_id than its own URL; tell its makers.")
    if metadata.token_endpoint_auth_method and not metadata.offers("none"):
        raise invalid("The client's document does not offer the authentication method none; have it register instead.")
    source = Application.RegistrationSource.CIMD
    return _save(client_id, metadata, "", registration_source=source, cimd_expires_at=timezone.now() + _DOCUMENT_AGE)


def is_safe_redirect(uri: str) -> bool:
    """MCP allows https, and http on the browser's own machine."""
    if len(uri) > limits.OAUTH_REDIRECT_URI_CHARACTERS or not _REDIRECT_URI.fullmatch(uri):
        return False
    try:
        return urlsplit(uri).port != 0
    except ValueError:
        return False


def secret_as_stored(secret: str) -> str:
    return secret_hash(secret) if secret else ""


@atomic
def mark_used(client: Application, consenting: User) -> None:
    """A client with a `user` has had a consent, and `updated` says when it last had a code or tokens."""
    Application.objects.filter(pk=client.pk).update(user=consenting, updated=timezone.now())


@atomic
def forget_unused() -> None:
    """A client that was in use is kept for longer, since it will come back with the id that it has stored."""
    now = timezone.now()
    old = Application.objects.filter(Q(user=None, updated__lt=now - _UNUSED_AGE) | Q(updated__lt=now - _ABANDONED_AGE))
    old.exclude(client_id__in=Consent.objects.values("client_id")).delete()


def _read(body: bytes) -> _Metadata:
    """Leaves out the grants and redirect URIs that the hub has no use for, which real clients list besides."""
    try:
        metadata = msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=_Metadata)
    except (ValueError, RecursionError, msgspec.DecodeError) as problem:
        raise invalid(f"The client's metadata is wrong ({label(str(problem))}); correct it.") from None
    if metadata.grant_types and "authorization_code" not in metadata.grant_types:
        raise invalid("The client's grant_types lack authorization_code, the only way in; add it.")
    metadata.redirect_uris = [uri for uri in metadata.redirect_uris if is_safe_redirect(uri)]
    if not metadata.redirect_uris:
        message = (
            "The client has no redirect URI that the hub can use; give one that is https, or http on localhost, "
            f"with no user or fragment, in at most {limits.OAUTH_REDIRECT_URI_CHARACTERS} ASCII characters."
        )
        raise TransitError("invalid_argument", message, oauth_error="invalid_redirect_uri")
    return metadata


@atomic
def _save(client_id: str, metadata: _Metadata, secret: str, **origin: Any) -> Application:
    fields = {
        "name": _tidy_name(metadata.client_name or "") or "Unnamed client",
        "redirect_uris": " ".join(metadata.redirect_uris),
        "authorization_grant_type": Application.GRANT_AUTHORIZATION_CODE,
        "client_type": Application.CLIENT_CONFIDENTIAL if secret else Application.CLIENT_PUBLIC,
        # The library's own hash is a password's, and would let any stranger keep a core busy.
        "client_secret": secret_as_stored(secret),
        "hash_client_secret": False,
    }
    client, _ = Application.objects.update_or_create(client_id=client_id, defaults=fields | origin)
    # The oldest make room. A refusal would let a stranger keep every new client out.
    surplus = Application.objects.filter(user=None).order_by("-updated")[limits.OAUTH_UNUSED_CLIENTS :]
    Application.objects.filter(pk__in=list(surplus.values_list("pk", flat=True))).delete()
    return client


def _tidy_name(name: str) -> str:
    """Gives one short line, without the invisible characters that could reorder the words around it."""
    visible = "".join(each for each in " ".join(name.split()) if unicodedata.category(each) not in ("Cc", "Cf"))
    return visible[:_NAME_CODE_POINTS].strip()
