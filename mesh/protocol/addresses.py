"""Names and addresses, as they are stored and as people type them."""

import functools
import ipaddress
import os
import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlsplit

from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.text import quoted

OPERATOR = "operator@transit"
SYSTEM = "transit@transit"
GUEST_HOST = "guest"
RESERVED_NAMES = frozenset({"operator", "transit"})
RESERVED_HOSTS = frozenset({"transit", GUEST_HOST})

NAME = re.compile(r"[a-z][a-z0-9-]{0,31}")
HOST = re.compile(r"[a-z0-9][a-z0-9-]{0,31}")
UNMISTAKABLE_ALPHABET = "abcdefghjkmnpqrstvwxyz23456789"
_MENTION = re.compile(r"(?<![\w@.-])@([a-z][a-z0-9-]*(?:@[a-z0-9-]+)?)", re.IGNORECASE)


class Address(NamedTuple):
    """An agent (`host` is empty for a bare name) or a room."""

    name: str
    host: str = ""
    is_room: bool = False

    def __str__(self) -> str:
        if self.is_room:
            return f"#{self.name}"
        return f"{self.name}@{self.host}" if self.host else self.name

    @property
    def is_bare(self) -> bool:
        return not self.host and not self.is_room


def _tidy(typed: str) -> str:
    # Some harnesses put a space before the @ of an address that is typed into them.
    return "@".join(part.strip() for part in typed.lower().split("@")).removeprefix("@")


@functools.lru_cache(maxsize=1024)
def parse_address(typed: str) -> Address:
    text = _tidy(typed)
    if text.startswith("#") and NAME.fullmatch(text[1:]):
        return Address(text[1:], is_room=True)
    name, at, host = text.partition("@")
    if not NAME.fullmatch(name) or (at and not HOST.fullmatch(host)):
        raise invalid(f"{quoted(typed)} is not an address; write name@host for an agent or #name for a room.")
    return Address(name, "transit" if text == "operator" else host)


def parse_name(typed: str) -> str:
    """A name for a new agent, room or integration."""
    name = _tidy(typed)
    if not NAME.fullmatch(name):
        raise invalid(f"{quoted(typed)} is not a name; use a letter, then up to 31 letters, digits or hyphens.")
    if name in RESERVED_NAMES:
        raise TransitError("reserved_name", f"The name {name} is reserved; choose another.")
    return name


def parse_room(typed: str) -> str:
    name = _tidy(typed).removeprefix("#")
    if not NAME.fullmatch(name):
        raise invalid(f"{quoted(typed)} is not a room; use a letter, then up to 31 letters, digits or hyphens.")
    return name


def parse_host(typed: str) -> str:
    host = _tidy(typed)
    if not HOST.fullmatch(host):
        raise invalid(f"{quoted(typed)} is not a host name; use up to 32 letters, digits or hyphens.")
    if host in RESERVED_HOSTS:
        raise TransitError("reserved_name", f"The host name {host} is reserved; choose another.")
    return host


def host_name_for(machine: str) -> str:
    """A valid host name from a machine's own, such as `Build-Box.local`."""
    host = re.sub(r"[^a-z0-9]+", "-", machine.lower().partition(".")[0]).strip("-")[:32] or "hub"
    return f"{host}-host" if host in RESERVED_HOSTS else host


def is_agent_name(name: str) -> bool:
    return bool(NAME.fullmatch(name)) and name not in RESERVED_NAMES


def automatic_name(harness: str, is_taken: Callable[[str], object]) -> str:
    while True:
        suffix = "".join(UNMISTAKABLE_ALPHABET[byte % len(UNMISTAKABLE_ALPHABET)] for byte in os.urandom(4))
        name = f"{harness}-{suffix}"
        if not is_taken(name):
            return name


def mentions(body: str) -> set[str]:
    """The names and addresses that a post calls on with `@`."""
    return {mention.lower().rstrip("-") for mention in _MENTION.findall(body)}


def is_loopback(host: str) -> bool:
    """Whether a network name or address is this machine's own, and reaches no other."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_loopback_url(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")
