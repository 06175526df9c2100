"""The fetcher on the hub's real writer, with a connector whose downloads go as each test says."""

import asyncio

import pytest
from django.core.files.storage import default_storage

from mesh.hub.integrations import fetcher
from mesh.hub.integrations.connected import Connected
from mesh.ledger.integrations import inbound, manage
from mesh.models import Attachment, Message
from mesh.protocol.adapters.connectors import Connector, Event, Outcome, ServiceError
from mesh.protocol.adapters.content import File
from tests.support.basics import until

TOKEN = "99:the-bots-token"


class Scripted(Connector):
    """Each try takes the next step: bytes to give, an error to raise after a first piece, or None to hang."""

    def __init__(self, steps):
        self.steps, self.tries = list(steps), 0

    async def download(self, file, sink):
        self.tries += 1
        step = self.steps.pop(0)
        if step is None:
            await asyncio.Future()
        await sink(step if isinstance(step, bytes) else b"half")
        if isinstance(step, Exception):
            raise step


@pytest.fixture
def send_file(hub, bob):
    values = {"bot_token": TOKEN, "allowed_user_ids": "7", "api_url": "http://127.0.0.1:9"}
    manage.add("telegram", "phone", bob.address, values)
    integration, tasks = manage.find_integration("phone"), []
    inbound.hold_leases("one", [integration.pk], 12)

    def send_file(*steps):
        connector = Scripted(steps)
        events = [Event("k1", "c", "look", parts=[File("a.log", "F1")]), Event("k2", "c", "later")]
        hub.run(hub.write(inbound.ingest, integration, events))
        tasks.append(hub.loop.create_task(fetcher.Fetcher(hub, Connected(integration, connector), "one").run()))
        until(lambda: hub.settle() or connector.tries, "the first try")
        return connector

    yield send_file
    tasks[0].cancel()
    hub.settle()


def first_body(hub):
    def both_are_filed():
        hub.settle()
        return hub.run(hub.write(Message.objects.count)) == 2

    until(both_are_filed, "the messages")
    return Message.objects.get(event_key="k1").body


def test_a_file_that_never_comes_holds_its_conversation_for_less_than_a_minute(hub, send_file):
    send_file(None)
    hub.let_pass(fetcher.FETCH_SECONDS - 1)
    assert not Message.objects.exists()
    hub.let_pass(2)
    assert "a.log (It did not arrive within 45 s)" in first_body(hub) and hub.seconds < 60


def test_a_passing_failure_is_tried_again_from_the_start(hub, send_file, monkeypatch):
    monkeypatch.setattr(fetcher, "RETRY_PAUSES", (0,))
    send_file(ServiceError(Outcome.RETRY, "Dropped."), b"whole")
    assert "attachment att_" in first_body(hub)
    with default_storage.open(Attachment.objects.get().stored_as) as stored:
        assert stored.read() == b"whole"


@pytest.mark.parametrize(
    "error", [ServiceError(Outcome.REFUSED, f"No {TOKEN}."), ServiceError(Outcome.RETRY, f"No {TOKEN}.", wait=300)]
)
def test_a_failure_that_will_outlast_the_minute_is_named_at_once_and_without_the_token(hub, send_file, error):
    connector = send_file(error)
    body = first_body(hub)
    assert "a.log (No " in body and TOKEN not in body and connector.tries == 1
    assert manage.list_integrations()[0]["status"] == "ok"


@pytest.mark.parametrize(
    ("limit", "shown"), [("attachment_bytes", "limit of 4 bytes"), ("attachment_quota_bytes", "quota")]
)
def test_a_file_that_proves_too_large_is_named_and_not_kept(hub, send_file, settings, limit, shown):
    settings.TRANSIT = settings.TRANSIT | {limit: 4}
    send_file(b"12345")
    assert shown in first_body(hub) and not Attachment.objects.exists()
