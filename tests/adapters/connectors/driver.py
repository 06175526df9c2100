"""Runs a connector against its fake, with no hub."""

import asyncio
import contextlib
import json
import threading
import time

import pytest

from adapters.connectors import CONNECTORS
from mesh.protocol.adapters.connector_settings import clean_settings
from mesh.protocol.adapters.connectors import Event, Reply, ServiceError, Webhook
from tests.support.basics import until

HOOK_URL = "http://127.0.0.1:8470/hooks/test"


def connect(service, url=HOOK_URL, **changes):
    connector = CONNECTORS[service.kind]
    defaults = {setting.key: setting.default for setting in connector.SETTINGS}
    return connector(
        "test", defaults | clean_settings(connector.SETTINGS, service.settings | changes, service.kind), url
    )


def receive(service, payload, connector=None):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    headers = {name.lower(): value for name, value in service.signed(body).items()}
    return asyncio.run((connector or connect(service)).receive(Webhook(headers, body, time.time())))


def reply_to(event, text="on it", mode="", id="dlv_0123456789ab"):
    return Reply(id, event.key, event.conversation_id, event.user, event.reply_target, "bob@alpha", text, mode)


def failure(call):
    with pytest.raises(ServiceError) as raised:
        asyncio.run(call)
    return raised.value


def download(connector, file):
    pieces = []

    async def take(piece):
        pieces.append(piece)

    asyncio.run(connector.download(file, take))
    return b"".join(pieces)


class Recorder:
    """An inlet that keeps what it is given."""

    def __init__(self, cursor=None):
        self.cursor, self.since = cursor or {}, time.time() - 1
        self.heard, self.troubles, self.is_working = [], [], False

    async def store(self, heard, cursor=None):
        self.heard += filter(None, heard)
        self.cursor = cursor or self.cursor

    async def working(self):
        self.is_working = True

    async def trouble(self, message):
        self.troubles.append(message)

    def until(self, last):
        """Everything that was heard up to the event whose content ends in `last`."""
        until(lambda: any(isinstance(e, Event) and e.content.endswith(last) for e in self.heard), f"the event {last}")
        return self.heard


@contextlib.contextmanager
def listening(connector, inlet=None):
    inlet, loop = inlet or Recorder(), asyncio.new_event_loop()
    task = loop.create_task(connector.listen(inlet))
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])])
    thread.start()
    try:
        until(lambda: inlet.is_working or (task.done() and task.result()), "the listener")
        yield inlet
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
