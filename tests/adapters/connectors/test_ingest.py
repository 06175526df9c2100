import asyncio
import json

import pytest

from mesh.protocol.adapters.connectors import Outcome
from mesh.protocol.errors import TransitError
from tests.adapters.connectors.driver import connect, failure, receive, reply_to
from tests.adapters.connectors.fakes.ingest import FakeSite


@pytest.fixture(scope="module")
def site():
    with FakeSite() as site:
        yield site


@pytest.mark.parametrize(
    "fields",
    [
        {"schema": "transit.ingest/2"},
        {"kind": "reply"},
        {"event_key": ""},
        {"event_key": 7},
        {"conversation_id": "c" * 201},
        {"conversation_id": "a\0b"},
        {"content": None},
        {"content": "é" * 32_769},
        {"content": "half \ud83d"},
        {"user": "u" * 201},
        {"trigger": "t" * 33},
        {"meta": {"trigger": "x"}},
        {"meta": {"k" * 65: "x"}},
        {"meta": {"k": "v" * 1025}},
        {"meta": {"k": "\0"}},
        {"meta": {str(number): "x" for number in range(33)}},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_a_field_past_its_limit_is_refused_by_name(site, fields):
    with pytest.raises(TransitError, match=next(iter(fields))) as refusal:
        receive(site, site.payload(**fields))
    assert refusal.value.status == 400


def test_fields_at_their_limits_and_unknown_ones_are_taken(site):
    meta = {f"{number:064}": "v" * 1024 for number in range(32)}
    event = receive(site, site.payload("é" * 32_768, event_key="k" * 200, meta=meta, user=None, kind="event", new=[1]))
    assert (len(event.content), event.meta, event.user) == (32_768, meta, "")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_saved_on_windows_is_read(site, encoding):
    body = json.dumps(site.payload("café"), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert receive(site, body.encode(encoding)).content == "café"


@pytest.mark.parametrize(
    "ending",
    [
        "okay",
        "ok/../admin",
        "ok/%2e%2E/admin",
        "ok/%252e%252e/a",
        "ok/..;/a",
        "ok/..\\a",
        "ok/a\nb",
        "ok/" + "a" * 2048,
    ],
)
def test_a_reply_url_cannot_leave_its_prefix(site, ending):
    connector = connect(site, reply_url_prefixes=f"{site.url}/ok/")
    with pytest.raises(TransitError, match="reply_url"):
        receive(site, site.payload(reply_url=f"{site.url}/{ending}"), connector)


@pytest.mark.parametrize(
    "prefix", ["http://127.0.0.1:9", "http://me:pw@127.0.0.1:9/", "ftp://127.0.0.1/", "http://127.0.0.1?/"]
)
def test_a_prefix_pins_its_host(site, prefix):
    with pytest.raises(TransitError, match="reply_url_prefixes") as refusal:
        connect(site, reply_url_prefixes=prefix)
    assert "pw" not in refusal.value.message


def test_the_prefix_is_checked_again_when_posting(site):
    connector = connect(site, reply_url_prefixes=f"{site.url}/a/, {site.url}/b/")
    reply = reply_to(receive(site, site.payload(reply_url=f"{site.url}/b/7?x=1"), connector))
    asyncio.run(connector.post(reply))
    assert site.posts[-1].sent.path == "/b/7"
    before = len(site.requests)
    assert failure(connect(site, reply_url_prefixes=f"{site.url}/a/").post(reply)).outcome is Outcome.REFUSED
    assert len(site.requests) == before


def test_a_redirect_is_a_refusal(site):
    connector = connect(site, reply_url=f"{site.url}/moved")
    assert failure(connector.post(reply_to(receive(site, site.payload())))).outcome is Outcome.REFUSED
    assert site.requests[-1].path == "/moved"
