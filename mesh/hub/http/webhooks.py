"""`/ingest` and `/hooks`: an event is answered only once it is committed."""

import contextlib
import time

from django.conf import settings

from mesh.hub.app import hub
from mesh.hub.http.asgi import Receive, Scope, Send, endpoint, read_body, respond_json
from mesh.hub.integrations.connected import Connected, as_service_error, connect, last_known, version
from mesh.ledger.integrations import health, inbound
from mesh.models import Integration
from mesh.protocol.adapters.connectors import INGEST_SCHEMA, WEBHOOK_BYTES, Handshake, Heard, Webhook
from mesh.protocol.addresses import NAME
from mesh.protocol.errors import TransitError
from mesh.protocol.guards import RateLimiter

_INGEST = "ingest"
_NOTE_SECONDS = 60

# Only programs are limited: a chat service has limits of its own, and may never send a refused event again.
_rate = RateLimiter(settings.TRANSIT["send_rate"])
_next_note_at: dict[int, float] = {}

Answer = dict[str, object]


@endpoint("POST")
async def ingest(scope: Scope, receive: Receive, send: Send) -> None:
    answer = await _take(_INGEST, scope, receive)
    await respond_json(send, 202 if answer["status"] == "queued" else 200, answer)


@endpoint("GET", "HEAD")
async def ingest_health(scope: Scope, receive: Receive, send: Send) -> None:
    await _load(_INGEST, scope["url_route"]["kwargs"]["name"])
    await respond_json(send, 200, {"ok": True, "schema": INGEST_SCHEMA})


@endpoint("POST")
async def hook(scope: Scope, receive: Receive, send: Send) -> None:
    if (kind := scope["url_route"]["kwargs"]["kind"]) == _INGEST:
        raise _unknown()
    await respond_json(send, 200, await _take(kind, scope, receive))


async def _take(kind: str, scope: Scope, receive: Receive) -> Answer:
    """Tries the settings that it knows first. The commit checks that they still hold, and so does any refusal."""
    name = scope["url_route"]["kwargs"]["name"]
    headers = {key.decode("latin-1"): value.decode("latin-1") for key, value in scope["headers"]}
    webhook = Webhook(headers, await read_body(receive, WEBHOOK_BYTES), time.time())
    known = last_known(name)
    if not known or not _serves(known, kind):
        known = await _load(kind, name)
    try:
        return await _file(known, webhook)
    except TransitError:
        current = await _load(kind, name)
        if version(current.integration) == version(known.integration):
            raise
    return await _file(current, webhook)


async def _load(kind: str, name: str) -> Connected:
    integration = (
        await hub.read(Integration.objects.current().filter(name=name).first) if NAME.fullmatch(name) else None
    )
    if not integration or not _serves(connected := connect(integration), kind):
        raise _unknown()
    return connected


def _serves(connected: Connected, kind: str) -> bool:
    return connected.integration.kind == kind and connected.connector.takes_webhooks


async def _file(connected: Connected, webhook: Webhook) -> Answer:
    integration = connected.integration
    heard = await _receive(connected, webhook)
    if isinstance(heard, Handshake):
        await hub.write(inbound.ingest, integration, [])
        return dict(heard.answer)
    if integration.paused:
        raise TransitError("rate_limited", f"The integration {integration} is paused; send the event again later.")
    if integration.kind == _INGEST:
        _rate.check_send(integration.pk, time.monotonic())
        _rate.spend(integration.pk, time.monotonic())
    [intake] = await hub.write(inbound.ingest, integration, [heard])
    return intake._asdict() if intake.delivery_id else {"status": intake.status}


async def _receive(connected: Connected, webhook: Webhook) -> Heard | Handshake:
    try:
        return await connected.connector.receive(webhook)
    except TransitError as refusal:
        await _note_refusal(connected.integration, refusal)
        raise
    except Exception as failure:
        error = as_service_error(connected.integration, failure)
    await hub.write(health.record_deafness, connected.integration, error.message)
    raise TransitError("hub_unavailable", "The hub could not judge this event just now; send it again.")


async def _note_refusal(integration: Integration, refusal: TransitError) -> None:
    """Shows the operator what a chat service would not. Anybody can send such a request, so it fails nothing."""
    now = time.monotonic()
    if integration.kind != _INGEST and now >= _next_note_at.get(integration.pk, now):
        _next_note_at[integration.pk] = now + _NOTE_SECONDS
        with contextlib.suppress(TransitError):  # The caller must get the refusal, whatever becomes of the note.
            await hub.write(health.record_refused_webhook, integration, refusal.message)


def _unknown() -> TransitError:
    return TransitError("not_found", "No integration takes events at this URL; see `transit integration list`.")
