"""Registration and metadata documents. Every look-up is answered here, with the test's own site on loopback."""

import ipaddress
import threading

import pytest
from django.utils import timezone
from oauth2_provider.models import Application

from mesh.ledger.oauth import documents
from mesh.protocol import limits
from tests.oauth.conftest import acts_as, refusal
from tests.support.oauth import CALLBACK, Client, Publisher

GRANTS = ["authorization_code", "refresh_token"]
PLAIN = {"client_name": "Desk", "redirect_uris": [CALLBACK]}
SHAPES = {
    "Claude": {"grant_types": [*GRANTS, "urn:ietf:params:oauth:grant-type:jwt-bearer"]},
    "ChatGPT": {
        "token_endpoint_auth_method": "private_key_jwt",
        "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        "jwks_uri": "https://client.example/jwks.json",
    },
    "VS Code": {
        "grant_types": [*GRANTS, "urn:ietf:params:oauth:grant-type:device_code"],
        "redirect_uris": ["http://127.0.0.1:33418/", CALLBACK],
        "application_type": "native",
    },
    "an editor with a scheme of its own": {"redirect_uris": ["editor://callback", CALLBACK], "logo_uri": None},
}


@pytest.fixture
def private_site(tmp_path, monkeypatch):
    async def resolve(url):
        return ["127.0.0.1"]

    with Publisher(tmp_path) as site:
        monkeypatch.setenv("SSL_CERT_FILE", site.certificate)
        monkeypatch.setattr(documents, "_resolve", resolve)
        yield site
        site.shutdown()


@pytest.fixture
def site(private_site, monkeypatch):
    monkeypatch.setattr(documents, "is_public", lambda address: True)
    return private_site


@pytest.fixture
def problem(console, desk):
    def of(client_id):
        page = console.get(desk.consent_url(client_id=client_id))
        assert page.status_code == 400
        return page.context["problem"]

    return of


@pytest.mark.parametrize("shape", SHAPES)
def test_real_clients_connect_by_document_and_by_registration(console, desk, site, shape):
    metadata = PLAIN | {"token_endpoint_auth_method": "none"} | SHAPES[shape]
    described = Client(desk.http, site.publish(metadata))
    assert described.id in console.get(described.consent_url()).text
    assert desk.register(**metadata).json()["grant_types"] == GRANTS
    for client in (described, desk):
        assert client.connect(console).refresh().status_code == 200
        assert acts_as(client.token)
    assert site.connections == 1


def test_a_document_is_read_again_for_a_later_consent_and_never_for_a_refresh(console, desk, site, problem):
    document = dict(PLAIN)
    client = Client(desk.http, site.publish(document)).connect(console)
    document["redirect_uris"] = ["https://client.example/moved"]
    Application.objects.filter(client_id=client.id).update(cimd_expires_at=timezone.now())
    assert (client.refresh().status_code, site.connections) == (200, 1)
    assert "redirect URI" in problem(client.id)


def test_no_stranger_makes_the_hub_fetch(client, desk, site):
    stranger = Client(desk.http, site.publish(PLAIN))
    assert client.get(stranger.consent_url()).url.startswith("/admin/login/")
    assert refusal(stranger.redeem("guess")) == (401, "invalid_client")
    assert site.connections == 0


def test_a_private_address_is_never_contacted(private_site, problem):
    for host in ("localhost", "127.0.0.1", "client.example"):
        assert "not at a public address" in problem(private_site.publish(PLAIN, host))
    assert private_site.connections == 0


def test_which_addresses_are_public():
    private = """0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.2 169.254.0.1 172.16.0.1 192.0.0.100 192.168.0.1 224.0.0.1
    :: ::1 ::7f00:1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: fd00::1 fe80::1 fec0::1 ff0e::1"""
    public = ["11.0.0.1", "2a00::1", "64:ff9b::b00:1"]
    assert [each for each in private.split() + public if documents.is_public(ipaddress.ip_address(each))] == public


def test_an_odd_url_is_not_fetched(site, problem):
    url = site.publish(PLAIN)
    origin = url.rpartition("/")[0]
    odd = [url.replace("https", "http"), url.replace("//", "//user@"), f"{url}#x", origin, f"{origin}/a/../b"]
    for each in [*odd, url + "x" * 255, f"{url}é", f"{url}\n", "https://localhost:99999/a", "https:///a"]:
        assert "must be https" in problem(each), each
    assert site.connections == 0


def test_a_wrong_answer_is_refused_with_its_reason(site, problem):
    reasons = {
        site.publish(PLAIN, "client.example"): "certificate",
        site.serve(lambda page: page.answer(b"", 302, Location=site.publish(PLAIN))): "HTTP 302",
        site.serve(lambda page: page.answer(b"<html>")): "metadata is wrong",
        site.publish(PLAIN | {"client_name": "x" * limits.OAUTH_METADATA_BYTES}): "over 16,384 bytes",
        site.publish(PLAIN | {"client_id": "https://client.example/other.json"}): "another client_id",
        site.publish(PLAIN | {"token_endpoint_auth_method": "client_secret_post"}): "method none",
    }
    for url, reason in reasons.items():
        assert reason in problem(url)
    assert (site.connections, Application.objects.count()) == (len(reasons), 1)


def test_an_answer_that_trickles_is_given_up(site, problem, monkeypatch):
    def trickle(page):
        page.wfile.write(b"HTTP/1.1 200 OK\r\nSlow: ")
        while not over.wait(0.02):
            page.wfile.write(b"x")

    over = threading.Event()
    monkeypatch.setattr(limits, "OAUTH_FETCH_SECONDS", 0.2)
    try:
        assert "took over 0.2 s" in problem(site.serve(trickle))
    finally:
        over.set()


def test_fetches_and_registrations_have_a_rate(site, desk, problem, allow_two):
    allow_two("FETCHES")
    allow_two("REGISTRATIONS")
    url = site.serve(lambda page: page.answer(b"", 404))
    assert ["too many" in problem(url) for _ in range(3)] == [False, False, True]
    assert site.connections == 2
    assert [desk.register().status_code for _ in range(3)] == [201, 201, 429]


def test_the_oldest_unused_registration_makes_room(console, desk, monkeypatch):
    monkeypatch.setattr(limits, "OAUTH_UNUSED_CLIENTS", 2)
    desk.connect(console)
    later = [Client(desk.http).register().json()["client_id"] for _ in range(3)]
    assert set(Application.objects.values_list("client_id", flat=True)) == {desk.id, *later[1:]}


def test_a_wrong_registration_is_refused(desk):
    uris = ["http://client.example/", "javascript:alert(1)", "https://a@b.example/", "https://a.example\\.b.example/"]
    for uri in [*uris, f"{CALLBACK}#x", f"{CALLBACK} {CALLBACK}", "https://é.example/", CALLBACK + "x" * 500]:
        assert refusal(desk.register(redirect_uris=[uri])) == (400, "invalid_redirect_uri"), uri
    for metadata in (
        {"redirect_uris": [CALLBACK] * 21},
        {"redirect_uris": CALLBACK},
        {"client_name": 5},
        {"client_name": "\ud800"},
        {"grant_types": ["client_credentials"]},
        {"token_endpoint_auth_method": "private_key_jwt"},
    ):
        assert refusal(desk.register(**metadata)) == (400, "invalid_client_metadata"), metadata
    for body in (b"", b"[]", b"\xff", b'{"a":' + b"[" * 10_000):
        assert refusal(desk.post("/oauth/register", body, "application/json")) == (400, "invalid_client_metadata")
    assert desk.register(client_name="x" * limits.OAUTH_METADATA_BYTES).status_code == 413
    assert Application.objects.count() == 1
