"""Integrations' secrets: encrypted in the ledger, and shown only as fingerprints."""

import base64
import functools
import hmac
import json
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.utils.encoding import force_bytes

from mesh.protocol.errors import TransitError
from mesh.protocol.ids import secret_hash


def seal(secrets: Mapping[str, str]) -> str:
    return _cipher(settings.SECRET_KEY).encrypt(json.dumps(secrets).encode()).decode()


def unseal(sealed: str) -> dict[str, str]:
    for key in (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS):
        if (secrets := _open(sealed, key)) is not None:
            return secrets
    raise TransitError(
        "not_set_up",
        "The integration's secrets were encrypted under another secret key; "
        "give that one as TRANSIT_PREVIOUS_SECRET_KEY, or set the secrets again.",
    )


def is_under_current_key(sealed: str) -> bool:
    return _open(sealed, settings.SECRET_KEY) is not None


def fingerprint(secret: str) -> str:
    return f"sha256:{secret_hash(secret)[:8]}"


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "[secret]").replace(quote(secret, ""), "[secret]")
    return text


def _open(sealed: str, key: str | bytes) -> dict[str, str] | None:
    try:
        return json.loads(_cipher(key).decrypt(sealed)) if sealed else {}
    except InvalidToken:
        return None


@functools.cache
def _cipher(key: str | bytes) -> Fernet:
    derived = hmac.digest(force_bytes(key), b"transit integration secrets", "sha256")
    return Fernet(base64.urlsafe_b64encode(derived))
