"""Encrypts integrations' secrets for the ledger, and keeps them out of whatever is shown."""

import base64
import contextlib
import hmac
import json
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.encoding import force_bytes

from mesh.protocol.errors import TransitError
from mesh.protocol.ids import secret_hash


def seal(secrets: Mapping[str, str]) -> str:
    return _cipher().encrypt(json.dumps(secrets).encode()).decode()


def unseal(sealed: str) -> dict[str, str]:
    with _explaining_a_lost_key():
        return json.loads(_cipher().decrypt(sealed)) if sealed else {}


def reseal(sealed: str) -> str:
    """Gives the same secrets, encrypted under the current secret key."""
    with _explaining_a_lost_key():
        return _cipher().rotate(sealed).decode()


def fingerprint(secret: str) -> str:
    return f"sha256:{secret_hash(secret)[:8]}"


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "[secret]").replace(quote(secret, ""), "[secret]")
    return text


def _cipher() -> MultiFernet:
    """Gives a cipher that encrypts under the current secret key, and decrypts under the previous ones too."""
    secret_keys = (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)
    derived = [hmac.digest(force_bytes(each), b"transit integration secrets", "sha256") for each in secret_keys]
    return MultiFernet(Fernet(base64.urlsafe_b64encode(each)) for each in derived)


@contextlib.contextmanager
def _explaining_a_lost_key() -> Iterator[None]:
    try:
        yield
    except InvalidToken:
        raise TransitError(
            "not_set_up",
            "The integration's secrets were encrypted under another secret key; "
            "give that one as TRANSIT_PREVIOUS_SECRET_KEY, or set the secrets again.",
        ) from None
