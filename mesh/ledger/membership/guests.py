"""Adds, changes and revokes guests. One token is one address, and only the token's hash is kept."""

from collections.abc import Iterable
from typing import Any

from django.conf import settings

from mesh.ledger.agents.lookup import find_agent
from mesh.ledger.db import wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.membership import blocks, contacts, names
from mesh.models import Agent
from mesh.protocol.addresses import GUEST_HOST, parse_name
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.ids import new_id, new_secret, secret_hash, timestamp
from mesh.protocol.text import quoted
from mesh.protocol.tools import PERMISSIONS


@atomic
def add(
    typed: str, permissions: Iterable[str] = PERMISSIONS, contact_addresses: Iterable[str] = (), listed: bool = False
) -> dict[str, Any]:
    """Adds a guest, and gives its address, token and MCP configuration. The token cannot be shown again."""
    address = address_for(typed)
    if Agent.objects.current().filter(address=address).exists():
        raise TransitError("name_taken", f"{address} exists; rotate its token, or choose another name.")
    friends = [find_agent(each) for each in contact_addresses]
    names.take_address(address)
    guest = Agent.objects.create(
        uid=new_id("ag"), kind=Agent.Kind.GUEST, address=address, granted=_granted(permissions), listed=listed
    )
    blocks.bind_blocks(guest)
    for friend in friends:
        contacts.befriend(guest, friend)
    return _issue_token(guest)


@atomic
def change(typed: str, permissions: Iterable[str] | None = None, listed: bool | None = None) -> Agent:
    guest = find(typed)
    if permissions is not None:
        guest.granted = _granted(permissions)
    if listed is not None:
        guest.listed = listed
    guest.save(update_fields=["granted", "listed"])
    wakeups.announce(wakeups.AGENTS, [guest.pk])
    return guest


@atomic
def rotate(typed: str) -> dict[str, Any]:
    guest = find(typed)
    guest.consents.all().delete()
    return _issue_token(guest)


@atomic
def revoke(typed: str) -> Agent:
    guest = find(typed)
    names.retire(guest, Reason.REVOKED)
    return guest


def authenticate(token: str) -> Agent:
    if token and (guest := Agent.objects.current().guests().filter(token_hash=secret_hash(token)).first()):
        return guest
    message = "The token is missing, wrong or revoked; send `Authorization: Bearer TOKEN` with a current one."
    raise TransitError("unauthorized", message)


def list_guests() -> list[dict[str, Any]]:
    return [describe(guest) for guest in Agent.objects.current().guests().order_by("address")]


def describe(guest: Agent) -> dict[str, Any]:
    return {
        "address": guest.address,
        "permissions": guest.permissions,
        "listed": guest.listed,
        "contacts": contacts.list_contacts(guest)["contacts"],
        "created_at": timestamp(guest.created_at),
    }


def _granted(permissions: Iterable[str]) -> str:
    wanted = list(permissions)
    for name in wanted:
        if name not in PERMISSIONS:
            raise invalid(f"{quoted(name)} is not a permission; choose from {', '.join(PERMISSIONS)}.")
    if not wanted:
        raise invalid(f"A guest with no permission could do nothing; choose from {', '.join(PERMISSIONS)}.")
    return ",".join(name for name in PERMISSIONS if name in wanted)


def address_for(typed: str) -> str:
    return f"{parse_name(typed.strip().lower().removesuffix(f'@{GUEST_HOST}'))}@{GUEST_HOST}"


def find(typed: str) -> Agent:
    address = address_for(typed)
    if guest := Agent.objects.current().guests().filter(address=address).first():
        return guest
    raise TransitError("not_found", f"There is no guest {address}; see `transit agent list`.")


def _issue_token(guest: Agent) -> dict[str, Any]:
    token = new_secret("trg")
    guest.token_hash = secret_hash(token)
    guest.save(update_fields=["token_hash"])
    wakeups.announce(wakeups.AGENTS, [guest.pk])
    server = {"type": "http", "url": f"{settings.TRANSIT_URL}/mcp", "headers": {"Authorization": f"Bearer {token}"}}
    return {"address": guest.address, "token": token, "url": server["url"], "mcp": {"mcpServers": {"transit": server}}}
