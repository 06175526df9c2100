"""What `/mcp` takes as proof of a guest: its own token, or with OAuth on, a client's access token."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from django.conf import settings

from mesh.hub.http.asgi import Challenge
from mesh.ledger.membership import consents, guests
from mesh.models import Agent
from mesh.protocol.errors import TransitError

RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource/mcp"


class Credential(NamedTuple):
    guest: Agent
    confirm: Callable[[], object]  # It reads the ledger, and raises if the credential has been revoked since.


def authenticate(token: str) -> Credential:
    if not settings.TRANSIT["oauth"]:
        return _of_guest(token)
    try:
        return _of_client(token) if token.startswith("tra_") else _of_guest(token)
    except TransitError as refusal:
        if refusal.code != "unauthorized":
            raise
        parameters = f'resource_metadata="{settings.TRANSIT_ISSUER}{RESOURCE_METADATA_PATH}"'
        raise Challenge(refusal.message, f'error="invalid_token", {parameters}' if token else parameters) from None


def _of_guest(token: str) -> Credential:
    return Credential(guests.authenticate(token), functools.partial(guests.authenticate, token))


def _of_client(token: str) -> Credential:
    """A call under way rests on the consent, so that a refresh does not end it."""
    from mesh.ledger.oauth import tokens

    consent = tokens.authenticate(token)
    return Credential(consent.guest, functools.partial(consents.require_current, consent))
