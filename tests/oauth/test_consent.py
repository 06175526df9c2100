import html
import re

import pytest
from django.conf import settings
from django.contrib.admin.models import LogEntry
from django.test import Client as Browser

from mesh.ledger.agents.lookup import find_agent
from mesh.ledger.membership import guests
from mesh.ledger.operator import sign_in
from mesh.models import Agent, Consent, User
from tests.admin.scene import HOSTILE
from tests.oauth.conftest import acts_as
from tests.support.oauth import CALLBACK, Client, allow, query_of, submit


def log():
    return [(entry.user.username, entry.change_message) for entry in LogEntry.objects.order_by("pk")]


def test_the_operator_makes_the_guest_and_the_client_cannot(console, desk, ann):
    url = desk.consent_url(name="chosen-by-client", contacts="chosen-by-client")
    page = console.get(url)
    assert "Desk" in page.text and CALLBACK in page.text and 'value="chosen-by-client"' not in page.text
    policy = page["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in policy and "form-action" not in policy

    back = allow(console, url, name="Desk", permissions=["send"], contacts=ann.address)
    assert back.startswith(f"{CALLBACK}?")
    assert query_of(back).items() >= {"state": "a b&c", "iss": settings.TRANSIT_URL}.items()
    [guest] = guests.list_guests()
    assert (guest["address"], guest["permissions"]) == ("desk@guest", ["send"]) and ann.address in str(guest)
    sentence = 'Let the OAuth client "Desk", which returns to client.example, act as desk@guest.'
    assert log() == [("duty", "Added desk@guest."), ("duty", sentence)]


def test_a_guest_that_exists_keeps_its_token_and_permissions(console, desk):
    token = guests.add("cloud", ["inbox"])["token"]
    assert "cloud@guest, with inbox" in console.get(desk.consent_url()).text
    desk.connect(console, guest=find_agent("cloud@guest").uid, name="Not a name!")
    assert acts_as(desk.token) == acts_as(token) == "cloud@guest"
    assert [guest["permissions"] for guest in guests.list_guests()] == [["inbox"]]


def test_a_wrong_choice_of_guest_changes_nothing(console, desk, ann):
    guests.add("cloud")
    former = find_agent("cloud@guest").uid
    guests.revoke("cloud")
    guests.add("cloud")
    new = {"guest": "new", "name": "new", "permissions": ["send"]}
    for fields in ({"guest": former}, {"guest": ann.agent.uid}, {}, new | {"name": "cloud"}, new | {"permissions": []}):
        assert 'role="alert"' in submit(console, desk.consent_url(), **fields).text, fields
    assert (Consent.objects.count(), Agent.objects.current().guests().count(), log()) == (0, 1, [])


def test_a_double_click_gives_one_consent_and_the_same_code(console, desk):
    url, fields = desk.consent_url(), {"submission": "one", "guest": "new", "name": "desk", "permissions": ["send"]}
    assert console.post(url, fields).url == console.post(url, fields).url
    assert Consent.objects.count() == 1


def test_denying_tells_the_client(console, desk):
    back = submit(console, desk.consent_url(), deny="", guest="new", name="desk", permissions=["send"]).url
    assert query_of(back) == {"error": "access_denied", "state": "a b&c", "iss": settings.TRANSIT_URL}
    assert not Consent.objects.exists() and guests.list_guests() == []


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"code_challenge": None}, "invalid_request"),
        ({"code_challenge": "é" * 43}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"resource": "https://elsewhere.example/mcp"}, "invalid_target"),
        ({"resource": f"{settings.TRANSIT_URL}/api/wake"}, "invalid_target"),
    ],
)
def test_a_wrong_request_redirects_nowhere_and_links_back_to_the_client(console, desk, changes, error):
    page = console.get(desk.consent_url(**changes))
    assert page.status_code == 400
    back = html.unescape(re.search(r'href="([^"]*)">go back to client\.example<', page.text)[1])
    assert back.startswith(f"{CALLBACK}?")
    assert query_of(back).items() >= {"error": error, "state": "a b&c", "iss": settings.TRANSIT_URL}.items()


def test_a_request_with_no_trusted_way_back_stays_on_the_hub(console, desk):
    uris = ["https://evil.example/callback", f"{CALLBACK}/more", f"{CALLBACK}#x", "https://client.example:x/callback"]
    uris += [f"{CALLBACK}?next=evil", f"{CALLBACK};evil", "https://client.example:8443/callback"]
    wrong = [{"redirect_uri": uri} for uri in uris] + [{"client_id": id} for id in (None, "nobody", "\0")]
    tails = ["&x=%zz", "&redirect_uri=https://evil.example/", "&client_id=other"]
    for url in [desk.consent_url(**changes) for changes in wrong] + [desk.consent_url() + tail for tail in tails]:
        page = console.get(url)
        assert page.status_code == 400 and 'role="alert"' in page.text and "go back" not in page.text, url
    assert console.get(desk.consent_url(state="x" * 3000)).status_code == 414


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]"])
def test_a_program_on_the_browsers_machine_may_use_any_port(console, desk, host):
    desk.register(redirect_uris=[f"http://{host}/callback"])
    desk.redirect_uri = f"http://{host}:49152/callback"
    assert "runs on this computer" in console.get(desk.consent_url()).text
    assert acts_as(desk.connect(console, name="desk").token) == "desk@guest"


def test_only_an_operator_consents_and_only_from_the_page(client, desk):
    url, fields = desk.consent_url(), {"guest": "new", "name": "desk", "permissions": ["send"]}
    assert client.post(url, fields).url.startswith("/admin/login/")
    client.force_login(User.objects.create_user("viewer", is_staff=True))
    assert (client.get(url).status_code, client.post(url, fields).status_code) == (403, 403)
    other_site = Browser(enforce_csrf_checks=True)
    other_site.force_login(User.objects.create_superuser("duty"))
    assert other_site.post(url, fields).status_code == 403
    assert not Consent.objects.exists()


def test_signing_in_by_password_leads_back(client, desk):
    User.objects.create_superuser("duty", password="a long password")
    url = desk.consent_url()
    page = client.get(url).url
    assert client.post(page, {"username": "duty", "password": "a long password"}).url == url


def test_signing_in_by_link_leads_back_once(client, desk):
    url = desk.consent_url()
    assert client.get(url).url.startswith("/admin/login/")
    assert client.get(sign_in.make_link()["url"]).url == url
    assert client.get(url).status_code == 200
    assert client.get(sign_in.make_link()["url"]).url == "/admin/"


def test_the_console_lists_and_revokes_and_a_name_stays_text(console, desk):
    desk.register(client_name=f"\u202e\n{HOSTILE}")
    consent_page = console.get(desk.consent_url())
    desk.connect(console, name="desk")
    consent = Consent.objects.get()
    second = Client(desk.http).connect(console, guest=consent.guest.uid)
    row = f"/admin/mesh/consent/{consent.pk}"
    others = ["/admin/mesh/consent/", f"{row}/change/", f"{row}/revoke/", "/admin/admin/logentry/"]
    for page in [consent_page, *map(console.get, others)]:
        assert "&lt;img src=x" in page.text and not re.search("<img src=x|<script>window|\x1b|\u202e", page.text)

    assert submit(console, f"{row}/revoke/").status_code == 302
    assert (acts_as(desk.token), desk.refresh().status_code, acts_as(second.token)) == (None, 400, "desk@guest")
    assert re.fullmatch(r'Revoked the OAuth client ".*" of desk@guest\.', log()[-1][1])
    assert row not in console.get("/admin/mesh/consent/").text
