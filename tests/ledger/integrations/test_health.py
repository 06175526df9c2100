from mesh.ledger.integrations import health, inbound, manage
from mesh.protocol.adapters.connectors import Skipped


def shown():
    [description] = manage.list_integrations()
    return description["status"], description["last_error"]


def test_a_post_that_works_does_not_hide_that_nothing_is_heard(site):
    integration = manage.find_integration("site")
    health.record_deafness(integration, "Another program polls.")
    health.record_error(integration, "A post failed.")
    health.record_success(integration)
    assert shown() == ("failing", "Another program polls.")
    health.record_hearing(integration)
    assert shown()[0] == "ok"


def test_a_webhook_that_is_heard_ends_the_trouble(deliver):
    health.record_deafness(manage.find_integration("site"), "The bot cannot be looked up.")
    deliver()
    assert shown()[0] == "ok"


def test_a_listener_with_former_settings_does_not_speak_for_the_new_ones(site):
    before = manage.find_integration("site")
    manage.change("site", {"secret": ""})
    health.record_deafness(before, "The token is wrong.")
    assert shown() == ("ok", None)


def test_a_skipped_message_is_shown_without_secrets_and_fails_nothing(site):
    inbound.ingest(manage.find_integration("site"), [Skipped("Mail 7 was skipped by site-secret.")])
    status, error = shown()
    assert status == "ok" and error.startswith("Mail 7 was skipped") and "site-secret" not in error
