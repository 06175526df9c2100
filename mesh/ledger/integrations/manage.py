"""Adds, changes, tests and removes integrations for the operator."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any

from django.utils import timezone

from mesh.ledger.agents.lookup import find_agent, find_room
from mesh.ledger.db import wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.integrations import health, inbound, operator_news, outbound, secrets
from mesh.ledger.integrations.registry import connector_of, kinds, settings_of
from mesh.models import Integration
from mesh.protocol.adapters.connector_settings import clean_settings
from mesh.protocol.adapters.connectors import ServiceError
from mesh.protocol.addresses import parse_address, parse_name
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.ids import new_secret, timestamp
from mesh.protocol.text import quoted

Description = dict[str, Any]


def find_integration(typed: str) -> Integration:
    if integration := Integration.objects.current().filter(name=parse_name(typed)).first():
        return integration
    raise TransitError("not_found", f"There is no integration {parse_name(typed)}; see `transit integration list`.")


def list_integrations() -> list[Description]:
    integrations = Integration.objects.current().select_related("target_agent", "target_room")
    return [describe(integration) for integration in integrations.order_by("name")]


def describe(integration: Integration) -> Description:
    """Gives all that the operator may see. Secrets appear as fingerprints."""
    shown = dict(integration.settings)
    url = None
    problem = problem_with_target(integration)
    try:
        connector = connector_of(integration)
        shown |= {key: secrets.fingerprint(value) for key, value in secrets.unseal(integration.secrets).items()}
        url = connector.url if connector.takes_webhooks else None
    except TransitError as error:
        problem = error.message
    target = integration.target_room or integration.target_agent
    return {
        "name": integration.name,
        "kind": integration.kind,
        "target": target.address if target else None,
        "url": url,
        "status": "paused" if integration.paused else "failing" if integration.failing or problem else "ok",
        "settings": shown | ({"instructions": integration.instructions} if integration.instructions else {}),
        "last_event_at": timestamp(integration.last_event_at) if integration.last_event_at else None,
        "last_error": problem or integration.last_error or None,
        "last_error_at": timestamp(integration.last_error_at) if integration.last_error_at else None,
        "last_ignored": integration.last_ignored or None,
        "last_refused_webhook": integration.last_refused_webhook or None,
    }


def problem_with_target(integration: Integration) -> str | None:
    if integration.target:
        return None
    return (
        f"Its target {integration.target_room or integration.target_agent} has gone, so its events are dead letters; "
        f"name a new one with `transit integration set {integration} --target ADDRESS`."
    )


@atomic
def add(kind: str, name: str, target: str, values: Mapping[str, str]) -> Description:
    """Adds an integration. Its description holds any `secret` that was made for it, which is never shown again."""
    integration = Integration(kind=kind.strip().lower(), name=parse_name(name))
    if integration.kind not in kinds():
        raise invalid(f"{quoted(kind)} is not a kind of integration; the kinds are {', '.join(kinds())}.")
    if Integration.objects.current().filter(name=integration.name).exists():
        raise TransitError("name_taken", f"The integration {integration} exists; choose another name, or change it.")
    return _configure(integration, target, values)


@atomic
def change(name: str, values: Mapping[str, str], target: str | None = None) -> Description:
    """Changes the named settings and keeps the rest, the cursor too. An empty value unsets, or makes a new secret.

    The description lists what has `changed`. If that is nothing, the integration is not touched.
    """
    return _configure(find_integration(name), target, values)


@atomic
def pause(name: str) -> Description:
    """Pauses an integration. Its listener stops, its webhooks are told to come again, and its replies wait."""
    return _set_paused(name, True)


@atomic
def resume(name: str) -> Description:
    return _set_paused(name, False)


@atomic
def remove(name: str) -> Description:
    """Frees the name and erases the secrets. Its messages stay, and can still be marked handled."""
    integration = find_integration(name)
    inbound.release_all(integration, "The integration was removed.")
    outbound.abandon(integration.posts.all(), "The integration was removed.")
    integration.threads.all().delete()
    integration.commands.all().delete()
    integration.removed_at = timezone.now()
    integration.secrets = ""
    integration.settings = {}
    _save(integration)
    return {"name": integration.name}


def test(name: str) -> Description:
    """Calls the service, so it takes a while. Gives `findings`, or raises with what is wrong."""
    integration = find_integration(name)
    if problem := problem_with_target(integration):
        raise TransitError("not_set_up", problem, ok=False)
    try:
        findings = asyncio.run(connector_of(integration).test())
    except ServiceError as error:
        problem = health.record_error(integration, error.message, log=False)
        raise TransitError("not_set_up", problem, ok=False) from None
    health.record_success(integration)
    if integration.hearing_error:
        findings.append(f"Its last try to listen failed, and it is trying again: {integration.hearing_error}")
        wakeups.announce(wakeups.INTEGRATIONS, [integration.pk])
    return {"name": integration.name, "ok": True, "findings": findings}


@atomic
def reseal() -> None:
    """Encrypts all secrets under the current secret key, so that the operator can drop the previous one."""
    for integration in Integration.objects.current():
        if integration.secrets:
            with contextlib.suppress(TransitError):  # The integration's description shows this error.
                integration.secrets = secrets.reseal(integration.secrets)
                integration.save(update_fields=["secrets"])


def _configure(integration: Integration, target: str | None, typed: Mapping[str, str]) -> Description:
    declared = settings_of(integration.kind)
    given = clean_settings(declared, typed, integration.kind)
    former = _stored_values(integration, [each.key for each in declared if each.secret and each.key in given])
    values = former | given
    made = {setting.key: new_secret("whs") for setting in declared if setting.generated and not values.get(setting.key)}
    values = {key: value for key, value in (values | made).items() if value}
    if missing := [setting.key for setting in declared if setting.required and setting.key not in values]:
        raise invalid(f"A {integration.kind} integration needs {', '.join(missing)}; see `transit integration kinds`.")

    changed = [each.key for each in declared if values.get(each.key, "") != former.get(each.key, "")]
    if set(changed) - {"instructions"}:  # Only new settings can have mended what failed at the service.
        integration.failing, integration.hearing_error = False, ""

    integration.instructions = values.pop("instructions", "")
    hidden = {setting.key: values.pop(setting.key) for setting in declared if setting.secret and setting.key in values}
    former_chat = integration.operator_chat
    integration.settings = values
    operator_news.follow_settings(integration, former_chat)
    integration.secrets = secrets.seal(hidden)
    connector_of(integration).check_settings()
    if target is not None and _aim(integration, target):
        changed.insert(0, "target")
    if changed:
        _save(integration)
    return describe(integration) | {"secret": next(iter(made.values()), None), "changed": changed}


def _aim(integration: Integration, target: str) -> bool:
    """Sets the target, and says whether it is another one."""
    former = integration.target
    is_room = parse_address(target).is_room
    integration.target_room = find_room(target) if is_room else None
    integration.target_agent = None if is_room else find_agent(target)
    return integration.target != former


def _stored_values(integration: Integration, replaced_secrets: list[str]) -> dict[str, str]:
    values = integration.settings | {"instructions": integration.instructions}
    try:
        return values | secrets.unseal(integration.secrets)
    except TransitError:
        if replaced_secrets:  # Secrets under a lost secret key can only be set again.
            return values | dict.fromkeys(replaced_secrets, "unreadable")
        raise


def _set_paused(name: str, paused: bool) -> Description:
    integration = find_integration(name)
    if integration.paused != paused:
        integration.paused = paused
        _save(integration)
    return describe(integration)


def _save(integration: Integration) -> None:
    integration.revision += 1
    integration.save()
    wakeups.announce(wakeups.INTEGRATIONS, [integration.pk])
