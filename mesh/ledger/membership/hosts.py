"""Invites, enrols and revokes hosts."""

import secrets
import shlex
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Count
from django.utils import timezone

from mesh.ledger.db import wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.membership import names
from mesh.models import Agent, Host, SignInLink
from mesh.protocol import limits
from mesh.protocol.addresses import UNMISTAKABLE_ALPHABET, is_loopback_url, parse_host
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_id, new_secret, secret_hash, timestamp
from mesh.protocol.text import label

AFTER_REVOKING_OWN_HOST = (
    "This is the hub's own machine. The hub keeps running, and its commands still work there, but no agent on it can "
    "connect. The next start of `transit serve` enrols it again, as a new operator host with no agents; "
    "start it with `--no-daemon` to keep agents off it."
)


@atomic
def invite(typed: str, operator: bool = False) -> dict[str, Any]:
    """Makes a one-time code for a new host. For a known one it enrols a reinstalled machine with its agents.

    The role goes with the code: the token that a known host has keeps its role, until the code replaces both.
    """
    name = parse_host(typed)
    host = Host.objects.current().filter(name=name).first() or Host(name=name, uid=new_id("host"))
    if host.link or is_own(host):
        raise TransitError("name_taken", f"The host {name} is enrolled and in use; choose another name.")
    code = "-".join("".join(secrets.choice(UNMISTAKABLE_ALPHABET) for _ in range(5)) for _ in range(4))
    expires_at = timezone.now() + timedelta(seconds=limits.ENROLMENT_CODE_SECONDS)
    if not host.enrolled_at:  # It has no token yet, so this only shows what it will be.
        host.operator = operator
    host.code_operator = operator
    host.code_hash = _code_hash(code)
    host.code_expires_at = expires_at
    host.save()
    return {
        "host": name,
        "code": code,
        "expires_at": timestamp(expires_at),
        "command": _enrol_command(code),
        "operator": operator,
        "exists": host.enrolled_at is not None,
    }


@atomic
def enrol(code: str, daemon_version: str) -> dict[str, Any]:
    host = Host.objects.current().filter(code_hash=_code_hash(code), code_expires_at__gt=timezone.now()).first()
    if not host:
        message = "The enrolment code is wrong, used or expired; get a new one with `transit host add` on the hub."
        raise TransitError("unauthorized", message)
    host.daemon_version = label(daemon_version)[:80]
    _forget_sign_in_links(host)
    host.operator = host.code_operator
    return _issue_token(host)


@atomic
def enrol_own_host(name: str) -> dict[str, Any]:
    """Enrols the hub's own machine, which needs no code and may act as the operator."""
    host = Host.objects.current().filter(name=name).first() or Host(name=name, uid=new_id("host"))
    if host.enrolled_at and not host.operator:
        raise TransitError("name_taken", f"Another machine is the host {name}; choose a name for this one with --name.")
    host.operator = True
    return _issue_token(host)


def authenticate(token: str) -> Host | None:
    """Finds the host with this device token, revoked or not, so that a revoked one can be told so."""
    return Host.objects.filter(token_hash=secret_hash(token)).first()


@atomic
def revoke(typed: str) -> Host:
    name = parse_host(typed)
    host = Host.objects.current().filter(name=name).first()
    if not host:
        raise TransitError("not_found", f"There is no host {name}; see `transit host list`.")
    host.revoked_at = timezone.now()
    host.link = host.code_hash = None
    host.save()
    _forget_sign_in_links(host)
    for agent in host.agents.current():
        names.retire(agent, Reason.REVOKED)
    wakeups.announce(wakeups.HOSTS, [host.pk])
    return host


def is_own(host: Host) -> bool:
    """Says whether it is the machine that the hub runs on."""
    return host.uid == settings.TRANSIT_HUB.get("host_id")


def list_hosts() -> list[dict[str, Any]]:
    live = Agent.objects.exclude(status=Agent.Status.OFFLINE)
    live_agents = dict(live.values_list("host").annotate(Count("pk")))
    return [
        {
            "host": host.name,
            "state": host.state,
            "connected": host.state == "connected",
            "operator": host.operator,
            "agents": live_agents.get(host.pk, 0),
            "version": host.daemon_version,
            "seen_at": timestamp(host.seen_at) if host.seen_at else None,
        }
        for host in Host.objects.current().order_by("name")
    ]


def org() -> str:
    """Names the one organisation that a hub serves. The protocol has room for more."""
    return "default"


def _issue_token(host: Host) -> dict[str, Any]:
    token = new_secret("trd")
    host.token_hash = secret_hash(token)
    host.enrolled_at = timezone.now()
    host.link = host.code_hash = None
    host.save()
    wakeups.announce(wakeups.HOSTS, [host.pk])
    return {"device_token": token, "host_id": host.uid, "host": host.name, "org": org()}


def _forget_sign_in_links(host: Host) -> None:
    """An operator host that loses its token may have asked for links, and no link says who asked for it."""
    if host.operator and host.enrolled_at:
        SignInLink.objects.all().delete()


def _code_hash(code: str) -> str:
    return secret_hash("".join(code.lower().replace("-", " ").split()))


def _enrol_command(code: str) -> str:
    url = settings.TRANSIT_URL
    words = ["transit", "enroll", "--url", url, "--code", code]
    if pin := settings.TRANSIT_HUB.get("pin"):
        words += ["--pin", pin]
    if url.startswith("http:") and not is_loopback_url(url):
        words.append("--allow-http")
    return shlex.join(words)
