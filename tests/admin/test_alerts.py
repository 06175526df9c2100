"""Whatever needs attention can be cleared."""

from datetime import timedelta

import pytest
from django.utils import timezone

from mesh.ledger.integrations import health, manage
from mesh.ledger.membership import clones
from mesh.ledger.messaging import rooms
from mesh.ledger.operations import OPERATIONS
from mesh.ledger.operator import alerts, statistics
from mesh.ledger.operator.action_log import Actor
from mesh.models import Agent, Chat, Contact, Delivery, Host, Integration
from mesh.protocol.errors import TransitError
from tests.admin.scene import page_of, stage


def run(operation, /, **arguments):
    return OPERATIONS.run(operation, arguments, Actor("somebody"))


def test_everything_on_the_overview_is_cleared_from_its_own_page(console, settings, ann, bob):
    settings.TRANSIT = settings.TRANSIT | {"wake_limit": 3}
    stage(ann, bob, "hello")
    Host.objects.update(duplicated_at=timezone.now())
    for alert in run("alert.list").result["alerts"]:
        _, row = alerts.find(alert["alert"], alert["key"])
        if isinstance(row, Agent | Chat | Host | Integration):
            assert f'name="alert" value="{alert["alert"]}"' in console.get(page_of(row)).text
        console.post("/admin/dismiss/", {"alert": alert["alert"], "about": alert["key"]})
    for delivery in [*alerts.recent_dead_letters(), *alerts.troubled_posts()]:
        console.post(page_of(delivery, "dismiss"))
    console.post(page_of(Contact.objects.get(), "reject"))
    ticked = list(alerts.unread_by_operator().values_list("pk", flat=True))
    console.post("/admin/mesh/delivery/", {"action": "read", "_selected_action": ticked})

    assert "Nothing needs attention" in console.get("/admin/").text
    assert statistics.agents_by_attention()["blocked"] == 1 and manage.list_integrations()[0]["status"] == "failing"


def test_a_loop_stays_dismissed_until_it_is_stopped_again(ann, bob):
    ann.tell(bob)
    Chat.objects.update(loop_stopped_at=timezone.now())
    about = str(Chat.objects.get()).upper()
    assert [run("alert.dismiss", alert="loop", about=about).changed for _ in range(2)] == [True, False]
    assert not alerts.suspected_loops()
    Chat.objects.update(loop_stopped_at=timezone.now())
    assert alerts.suspected_loops()


def test_a_failure_that_goes_on_stays_dismissed_and_a_new_one_does_not(ann):
    manage.add("ingest", "ci", "ann", {})
    integration = Integration.objects.get()
    health.record_error(integration, "Down.")
    run("alert.dismiss", alert="failing", about="ci")
    health.record_error(integration, "Still down.")
    assert not alerts.failing_integrations()
    health.record_success(integration)
    health.record_error(integration, "Down.")
    assert alerts.failing_integrations()


def test_a_second_daemon_that_keeps_asking_stays_dismissed(alpha):
    clones.note_answer(alpha.link)
    assert clones.must_stand_back(alpha.pk)
    run("alert.dismiss", alert="duplicated", about="alpha")
    assert clones.must_stand_back(alpha.pk) and not alerts.duplicated_hosts()


def test_a_long_wait_is_dismissed_and_still_delivered(ann, bob):
    sent = ann.tell(bob)
    Delivery.objects.update(queued_at=timezone.now() - timedelta(hours=2))
    run("delivery.dismiss", id=sent)
    assert not alerts.long_open() and bob.due() == [sent]


def test_a_notice_for_the_operator_is_marked_as_read(console, operator, bob):
    run("delivery.cancel", id=operator.tell(bob))
    notice = alerts.unread_by_operator().get()
    assert ">Mark as read<" in console.get(page_of(notice)).text
    console.post(page_of(notice, "read"))
    assert not alerts.unread_by_operator() and ">Mark as read<" not in console.get(page_of(notice)).text


def test_marking_a_post_as_read_leaves_the_other_members_theirs(operator, ann, bob):
    ann.create_room(name="ops")
    for member in (operator, bob):
        rooms.add_member("ops", member.address)
    post = ann.tell("#ops")
    run("delivery.read", id=post)
    assert not alerts.unread_by_operator() and bob.due() == [post]
    with pytest.raises(TransitError, match="not for the operator"):
        run("delivery.read", id=ann.tell(bob))


@pytest.mark.parametrize(("alert", "about", "words"), [("fire", "1", "the alerts are"), ("failing", "9" * 30, "ended")])
def test_an_unknown_alert_is_refused(ledger, alert, about, words):
    with pytest.raises(TransitError, match=words):
        run("alert.dismiss", alert=alert, about=about)
