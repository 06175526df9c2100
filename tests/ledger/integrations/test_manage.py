import hashlib

import pytest

from mesh.ledger.integrations import manage, secrets
from mesh.ledger.integrations.registry import connector_of
from mesh.models import Integration
from mesh.protocol.errors import TransitError

# Nothing here calls a service.
SLACK = {"bot_token": "xoxb-1", "app_token": "xapp-1", "allowed_users": "U1", "api_url": "http://127.0.0.1:9/"}


def secret():
    return connector_of(manage.find_integration("site")).settings["secret"]


@pytest.mark.parametrize(
    ("kind", "values", "complaint"),
    [
        ("irc", {}, "the kinds are ingest, slack"),
        ("slack", SLACK | {"allowed_users": " , "}, "needs allowed_users"),
        ("slack", SLACK | {"app_token": ""}, "app_token .* or signing_secret"),
        ("slack", SLACK | {"bot_token": "hunter2\nX-Header: 1"}, "bot_token must be"),
        ("slack", SLACK | {"token": "hunter2"}, "its settings are bot_token"),
        ("slack", SLACK | {"api_url": "http://me:hunter2@127.0.0.1:9"}, "api_url must be"),
        ("telegram", {"bot_token": "1:hunter2"}, "allowed_user_ids or allowed_chat_ids"),
        ("telegram", {"bot_token": "1:hunter2", "allowed_user_ids": "@rae"}, "numeric id"),
        ("gmail", {"poll_seconds": "nan"}, "number of seconds"),
        ("ingest", {"instructions": "x" * 8001}, "8,000"),
    ],
)
def test_bad_settings_are_refused_with_the_cause_and_no_secret(bob, kind, values, complaint):
    with pytest.raises(TransitError, match=complaint) as refusal:
        manage.add(kind, "team", bob.address, values)
    assert "hunter2" not in refusal.value.message and not Integration.objects.exists()


def test_settings_are_taken_as_people_type_them(bob):
    typed = SLACK | {"Allowed-Users ": "U1, U2;\r\n", "bot_token": "\ufeff xoxb-1\r\n", "instructions": "a\r\nb"}
    added = manage.add(" Slack", "Team ", "@Bob", typed)
    assert (added["name"], added["target"], added["url"], added["secret"]) == ("team", bob.address, None, None)
    assert (added["settings"]["allowed_users"], added["settings"]["instructions"]) == ("U1,U2", "a\nb")
    assert added["settings"]["bot_token"] == f"sha256:{hashlib.sha256(b'xoxb-1').hexdigest()[:8]}"


def test_a_name_is_taken_until_its_integration_is_removed(bob, deliver):
    first = deliver(key="k")
    with pytest.raises(TransitError, match="exists"):
        manage.add("ingest", "site", bob.address, {})
    manage.remove("site")
    assert Integration.objects.get().secrets == ""
    manage.add("ingest", "site", bob.address, {})
    assert deliver(key="k") != first


def test_a_change_keeps_the_rest(site, ann):
    Integration.objects.update(cursor={"offset": 7})
    changed = manage.change("site", {"instructions": "Be brief."}, ann.address)
    assert (changed["target"], changed["secret"], secret()) == (ann.address, None, "site-secret")
    assert Integration.objects.get().cursor == {"offset": 7} and "reply_url" in changed["settings"]


def test_the_key_can_be_rotated(site, settings):
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "the new key", [settings.SECRET_KEY]
    assert secret() == "site-secret"
    manage.reseal()
    settings.SECRET_KEY_FALLBACKS = []
    assert secret() == "site-secret"


def test_secrets_under_a_lost_key_show_in_the_health_and_can_be_set_again(site, settings):
    settings.SECRET_KEY = "another key"
    [shown] = manage.list_integrations()
    assert shown["status"] == "failing" and "TRANSIT_PREVIOUS_SECRET_KEY" in shown["last_error"]
    with pytest.raises(TransitError, match="another secret key"):
        manage.change("site", {"instructions": "This must not replace the secret."})
    assert manage.change("site", {"secret": "again"})["status"] == "ok" and secret() == "again"


def test_secrets_that_the_first_release_stored_still_open(settings):
    stored = "gAAAAABrMFZiyeXomApgXCoCYG-2eON9F9zfr_Go0XFjpy34GYAti8bPOlW9RfsRMKs_lQ-2josp_2ocazUzLzMa6jHCTeHsfg=="
    settings.SECRET_KEY = "the first key"
    assert secrets.unseal(stored) == {"token": "t"}
