import base64
from datetime import timedelta

import pytest
from django.conf import settings
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application, Grant, RefreshToken

from mesh.hub.http import credentials
from mesh.ledger import retention
from mesh.ledger.membership import guests
from mesh.models import Consent
from mesh.protocol.errors import TransitError
from tests.oauth.conftest import acts_as, refusal
from tests.support.oauth import Client, allow, query_of

INVALID_GRANT = (400, "invalid_grant")


@pytest.fixture
def let_pass(monkeypatch):
    def move_clock(**duration):
        then = timezone.now() + timedelta(**duration)
        monkeypatch.setattr(timezone, "now", lambda: then)

    return move_clock


def test_a_code_works_once_and_only_with_all_its_proofs(console, desk):
    code, other = desk.get_code(console, name="desk"), Client(desk.http)
    other.register()
    assert refusal(desk.redeem(code, code_verifier="x" * 43)) == INVALID_GRANT
    assert refusal(desk.redeem(code, code_verifier=None)) == (400, "invalid_request")
    assert refusal(desk.redeem(code, redirect_uri="https://client.example/other")) == (400, "invalid_request")
    assert refusal(desk.redeem(code, client_id=other.id)) == INVALID_GRANT
    assert refusal(desk.redeem(code, client_id="nobody")) == (401, "invalid_client")
    assert refusal(desk.redeem(code, resource="https://elsewhere.example/mcp")) == (400, "invalid_target")
    assert refusal(desk.redeem(Grant.objects.get().code)) == INVALID_GRANT
    assert "no-store" in desk.redeem(code)["Cache-Control"]
    assert acts_as(desk.token) == "desk@guest"
    assert refusal(desk.redeem(code)) == INVALID_GRANT


@pytest.mark.parametrize("path", [None, "", "/mcp", "/mcp/"])
def test_a_token_is_bound_to_mcp_however_the_resource_is_named(console, desk, path):
    resource = None if path is None else settings.TRANSIT_URL + path
    back = allow(console, desk.consent_url(resource=resource, scope="openid offline_access"))
    assert desk.redeem(query_of(back)["code"], resource=resource).json()["scope"] == "mcp"
    assert desk.refresh(resource=resource, scope="openid offline_access").json()["scope"] == "mcp"
    assert AccessToken.objects.get().resource == [f"{settings.TRANSIT_URL}/mcp"]
    with pytest.raises(TransitError, match="wrong or revoked"):
        guests.authenticate(desk.token)


def test_a_refresh_rotates_and_a_spent_token_ends_the_consent(console, desk):
    first = desk.connect(console, name="desk").tokens
    wait = credentials.authenticate(desk.token)
    assert refusal(desk.refresh(resource="https://elsewhere.example")) == (400, "invalid_target")
    assert refusal(desk.refresh(refresh_token=desk.token)) == INVALID_GRANT
    assert desk.refresh().status_code == 200
    assert [acts_as(each) for each in (first["access_token"], desk.token)] == [None, "desk@guest"]
    assert acts_as(desk.tokens["refresh_token"]) is None
    wait.confirm()

    assert refusal(desk.refresh(refresh_token=first["refresh_token"])) == INVALID_GRANT
    assert (acts_as(desk.token), refusal(desk.refresh())) == (None, INVALID_GRANT)
    with pytest.raises(TransitError, match="revoked"):
        wait.confirm()


def test_a_client_that_refreshes_too_often_must_wait_and_loses_nothing(console, desk, allow_two):
    allow_two("TOKENS")
    assert desk.connect(console, name="desk").refresh().status_code == 200
    assert refusal(desk.refresh()) == (429, "temporarily_unavailable")
    assert (acts_as(desk.token), RefreshToken.objects.count()) == ("desk@guest", 2)
    assert Client(desk.http, desk.id).connect(console).refresh().status_code == 200
    allow_two("TOKENS")
    assert desk.refresh().status_code == 200


@pytest.mark.parametrize("which", ["access_token", "refresh_token"])
def test_a_client_revokes_its_own_consent_and_no_other(console, desk, which):
    other = Client(desk.http).connect(console)
    token = desk.connect(console, name="desk").tokens[which]
    assert other.post("/oauth/revoke", f"client_id={other.id}&token={token}").status_code == 200
    assert refusal(other.refresh(refresh_token=desk.tokens["refresh_token"])) == INVALID_GRANT
    assert acts_as(desk.token) == "desk@guest"
    assert desk.post("/oauth/revoke", f"client_id={desk.id}&token={token}").status_code == 200
    assert (acts_as(desk.token), refusal(desk.refresh())) == (None, INVALID_GRANT)
    assert acts_as(other.token)


@pytest.mark.parametrize("end", [guests.rotate, guests.revoke])
def test_a_guest_takes_its_tokens_and_codes_with_it(console, desk, end):
    bystander = Client(desk.http, desk.id).connect(console)
    desk.connect(console, name="desk")
    unused = desk.get_code(console, guest=Consent.objects.get(guest__address="desk@guest").guest.uid)
    end("desk")
    if end is guests.revoke:
        guests.add("desk")
    assert acts_as(desk.token) is None
    assert refusal(desk.refresh()) == refusal(desk.redeem(unused)) == INVALID_GRANT
    assert bystander.refresh().status_code == 200


def test_codes_and_tokens_expire_and_use_keeps_a_consent(console, desk, let_pass):
    code = desk.connect(console, name="desk").get_code(console)
    let_pass(minutes=6)
    assert (refusal(desk.redeem(code)), acts_as(desk.token)) == (INVALID_GRANT, "desk@guest")
    let_pass(hours=1)
    assert acts_as(desk.token) is None
    for _ in range(4):
        let_pass(days=29)
        retention.expire()
        assert desk.refresh().status_code == 200
    assert (acts_as(desk.token), RefreshToken.objects.count()) == ("desk@guest", 3)
    let_pass(days=31)
    assert refusal(desk.refresh()) == INVALID_GRANT


def test_what_is_expired_or_unused_is_pruned(console, desk, let_pass):
    def counts():
        retention.expire()
        return [model.objects.count() for model in (Application, Consent, Grant, AccessToken, RefreshToken)]

    Client(desk.http).register()
    desk.connect(console).get_code(console)
    assert counts() == [2, 2, 1, 1, 1]
    let_pass(days=2)
    assert counts() == [1, 1, 0, 1, 1]
    let_pass(days=30)
    assert counts() == [1, 0, 0, 0, 0]
    let_pass(days=60)
    assert counts() == [0, 0, 0, 0, 0]


def test_a_confidential_client_proves_itself_and_no_secret_is_stored(console, desk):
    secret = desk.register(token_endpoint_auth_method=None).json()["client_secret"]
    unused, code = desk.get_code(console), desk.get_code(console)
    for wrong in (None, "", "wrong", Application.objects.get(client_id=desk.id).client_secret):
        assert refusal(desk.redeem(code, client_secret=wrong)) == (401, "invalid_client")
    assert desk.redeem(code, client_secret=secret).status_code == 200
    basic = base64.b64encode(f"{desk.id}:{secret}".encode()).decode()
    assert desk.refresh(client_id=None, headers={"Authorization": f"Basic {basic}"}).status_code == 200
    stored = str([list(model.objects.values()) for model in (Application, Consent, Grant, AccessToken, RefreshToken)])
    assert [each for each in (secret, unused, desk.token, desk.tokens["refresh_token"]) if each in stored] == []


@pytest.mark.parametrize("grant", ["password", "client_credentials", "openid", "device_code", None])
def test_there_is_no_other_grant(desk, grant):
    answer = desk.ask_for_tokens(grant_type=grant, username="duty", password="guess")
    assert refusal(answer) == (400, "unsupported_grant_type")


def test_odd_requests_for_tokens_are_refused_and_spend_nothing(console, desk):
    code = desk.get_code(console)
    for name in ("code", "client_id", "code_verifier", "redirect_uri", "resource", "client_secret"):
        for value in ("\0", "é" * 300, "http://["):
            assert desk.redeem(**{"code": code, name: value}).status_code in (400, 401), (name, value)
    assert refusal(desk.post("/oauth/token", "{}", "application/json")) == (400, "invalid_request")
    assert refusal(desk.post("/oauth/token?code=%", "")) == (400, "invalid_request")
    assert refusal(desk.post("/oauth/revoke", "")) == (400, "invalid_request")
    assert desk.post("/oauth/token", "a" * 20_000).status_code == 413
    assert desk.redeem(code, refresh_token_instance="x", user="x").status_code == 200


def test_a_guess_opens_no_transaction(desk):
    with CaptureQueriesContext(connection) as queries:
        assert refusal(desk.redeem("guess")) == INVALID_GRANT
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}
