import re

import pytest
from django.contrib.admin.models import LogEntry

from mesh.ledger.agents.lookup import find_room
from mesh.ledger.integrations import manage, secrets
from mesh.ledger.integrations.registry import kinds
from mesh.ledger.membership import guests, hosts, names
from mesh.models import Chat, Contact, Host, Integration, Message, OutboundPost, User
from mesh.protocol.errors import TransitError
from tests.admin.scene import delivery_of, page_of, stage, uncertain_post


def logged():
    return [(entry.user.username, entry.change_message) for entry in LogEntry.objects.order_by("pk")]


def test_cancel_and_requeue_are_logged_with_who_did_them(console, ann, bob):
    sent = ann.tell(bob)
    console.post(page_of(delivery_of(sent), "cancel"))
    assert bob.due() == [] and ann.entries()[0]["kind"] == "undeliverable"
    console.post(page_of(delivery_of(sent), "requeue"))
    assert bob.due() == [sent]
    assert logged() == [("duty", f"Cancelled {sent}."), ("duty", f"Requeued {sent}.")]
    assert [step.actor for step in delivery_of(sent).timeline.filter(kind="action")] == ["duty", "duty"]


def test_a_dead_letter_that_cannot_be_requeued_says_why_and_is_dismissed(console, ann, bob, beta):
    sent = ann.tell(bob)
    beta.report(bob, "offline")
    names.release(bob.address)
    page = console.get(page_of(delivery_of(sent))).text
    assert ">Requeue<" not in page and "There is no agent bob@beta" in page
    assert "dead letter" in console.get("/admin/").text
    console.post(page_of(delivery_of(sent), "dismiss"))
    assert "dead letter" not in console.get("/admin/").text
    assert ">Dismiss<" not in console.get(page_of(delivery_of(sent))).text
    assert logged() == [("duty", f"Dismissed {sent}.")]


def test_the_action_log_says_who_did_what_and_leads_to_the_page_where_it_was_done(console, ann):
    console.post("/admin/mesh/guest/add/", {"name": "ci", "permissions": "send"})
    console.post("/admin/mesh/integration/add/?kind=ingest", {"name": "ci", "target": "ann"})
    console.post("/admin/mesh/chat/add/", {"to": "ann", "message": "hello"})
    log = console.get("/admin/admin/logentry/").text
    assert log.index("Sent tx_") < log.index("Added the ingest integration ci.") < log.index("Added ci@guest.")
    links = re.findall(r'<a class="t-link" href="([^"]+)"', log)
    for link, button in zip(links, (">Send<", ">Pause<", ">Rotate token<"), strict=True):
        assert button in console.get(link, follow=True).text


def test_opening_an_operations_url_changes_nothing(console, ann, bob):
    sent = ann.tell(bob)
    assert console.get(page_of(delivery_of(sent), "cancel")).status_code == 200
    assert bob.due() == [sent] and logged() == []


def test_a_bulk_action_takes_only_the_ticked_rows(console, ann, bob):
    ticked, other = ann.tell(bob), ann.tell(bob)
    form = {"action": "cancel", "_selected_action": delivery_of(ticked).pk, "select_across": "1", "index": "0"}
    console.post("/admin/mesh/delivery/", form)
    assert bob.due() == [other]


def test_an_uncertain_post_is_dismissed_or_posted_again(console, bob):
    delivery = uncertain_post(bob)
    console.post(page_of(delivery, "dismiss"))
    assert OutboundPost.objects.get().dismissed_at
    console.post(page_of(delivery, "repost"))
    assert OutboundPost.objects.get().outcome == "pending"


def test_the_operator_writes_to_both_of_a_pair_and_sees_the_answer_there(console, operator, ann, bob):
    ann.tell(bob, "deploy?")
    chat = Chat.objects.get()
    console.post(page_of(chat, "write"), {"to": "ann@alpha bob@beta", "message": " wait\r\nplease"})
    assert ann.bodies()[-1] == bob.bodies()[-1] == " wait\nplease"
    bob.tell(operator, "waiting")
    page = console.get(page_of(chat)).context
    assert page["history"].said[-1].message.body == "waiting" and page["unread"] == 1
    console.post(page_of(chat, "read"))
    assert operator.check_inbox()["open"] == 0


def test_the_operator_posts_in_a_room_in_which_nothing_has_been_said(console, ann):
    ann.create_room(name="ops")
    console.post(f"/admin/mesh/chat/room-{find_room('ops').pk}/write/", {"to": "#ops", "message": "hello"})
    assert ann.bodies() == ["hello"]


@pytest.mark.parametrize(
    ("to", "message", "problem"),
    [("anne@alpha", "hi", "did you mean ann@alpha"), ("ann", "  ", "blank"), ("ann", "x" * 70_000, "65,536")],
    ids=["mistyped", "blank", "long"],
)
def test_a_refusal_says_why_and_changes_nothing(console, ann, to, message, problem):
    assert problem in console.post("/admin/mesh/chat/add/", {"to": to, "message": message}).text
    assert not Message.objects.exists() and logged() == []


def test_a_host_is_added_and_revoked_and_its_code_is_not_logged(console):
    code = re.search(r"--code ([\w-]+)", console.post("/admin/mesh/host/add/", {"name": " Gamma "}).text)[1]
    assert hosts.enrol(code, "1")["host"] == "gamma"
    console.post(page_of(Host.objects.get(), "revoke"))
    assert Host.objects.get().state == "revoked" and code not in str(logged())


@pytest.mark.parametrize("was_operator", [False, True])
def test_a_known_hosts_role_changes_only_when_its_new_code_is_used(console, was_operator):
    old_token = hosts.enrol(hosts.invite("gamma", was_operator)["code"], "1")["device_token"]
    page = console.post("/admin/mesh/host/add/", {"name": "gamma"} | ({} if was_operator else {"operator": "on"})).text
    assert "gamma already exists" in page
    assert ("as a member" if was_operator else "as an operator host") in logged()[-1][1]
    assert hosts.authenticate(old_token).operator == was_operator

    new_token = hosts.enrol(re.search(r"--code ([\w-]+)", page)[1], "1")["device_token"]
    assert (hosts.authenticate(old_token), hosts.authenticate(new_token).operator) == (None, not was_operator)


def test_saving_an_integrations_settings_does_not_hand_it_to_its_targets_namesake(console):
    guests.add("pal")
    manage.add("ingest", "ci", "pal@guest", {})
    url = page_of(Integration.objects.get(), "set")
    left_open = dict(re.findall(r'name="((?:initial-)?target)" value="([^"]*)"', console.get(url).text))
    guests.revoke("pal")
    guests.add("pal")
    console.post(url, left_open | {"instructions": "Be brief."})
    assert (Integration.objects.get().instructions, Integration.objects.get().target) == ("Be brief.", None)
    assert 'value="pal@guest"' not in console.get(url).text.partition("<datalist")[0]


def test_a_name_is_changed_and_released(console, alpha, ann):
    console.post(page_of(ann.agent, "rename"), {"name": "lead"})
    assert ann.address == "lead@alpha"
    alpha.report(ann, "offline")
    console.post(page_of(ann.agent, "release"))
    assert ann.agent.retired_at


def test_a_page_left_open_does_not_reach_the_names_next_holder(console, alpha):
    stale = page_of(alpha.player("lead", "offline").agent, "release")
    names.release("lead@alpha")
    successor = alpha.player("lead", "offline")
    assert "no longer applies" in console.post(stale).text
    assert not successor.agent.retired_at


def test_a_room_is_created_filled_emptied_and_deleted(console, ann):
    console.post("/admin/mesh/room/add/", {"name": "#Ops", "policy": "invite"})
    room = find_room("ops")
    console.post(page_of(room, "add-member"), {"address": "ann"})
    assert ann.list_rooms()["rooms"] == [{"room": "#ops", "policy": "invite", "members": 1, "joined": True}]
    console.post(page_of(room, "remove-member"), {"address": ann.address})
    assert not room.memberships.exists()
    console.post(page_of(room, "delete"))
    assert ann.list_rooms()["rooms"] == []


def test_a_guests_token_is_shown_once_rotated_and_revoked(console, ann):
    def token_in(response):
        return re.search(r"trg_\w+", response.text)[0]

    first = token_in(console.post("/admin/mesh/guest/add/", {"name": "ci", "contacts": "ann,", "permissions": "send"}))
    guest = guests.authenticate(first)
    assert guest.permissions == ["send"] and ann.list_contacts()["contacts"] == ["ci@guest"]
    console.post(page_of(guest, "permissions"), {"permissions": ["inbox"], "listed": "on"})
    second = token_in(console.post(page_of(guest, "rotate")))
    assert guests.authenticate(second).permissions == ["inbox"]
    assert "trg_" not in console.get(page_of(guest)).text + str(logged())
    console.post(page_of(guest, "revoke"))
    for token in (first, second):
        with pytest.raises(TransitError):
            guests.authenticate(token)


@pytest.mark.parametrize("decision", ["accept", "reject"])
def test_the_operator_decides_a_contact_request(console, ann, bob, decision):
    ann.request_contact(address=bob.address)
    console.post(page_of(Contact.objects.get(), decision))
    assert Contact.objects.get().state == f"{decision}ed"


def test_an_integrations_secret_is_kept_by_a_blank_and_never_shown_again(console, ann, bob):
    def stored():
        return secrets.unseal(Integration.objects.get().secrets)

    assert all(console.get("/admin/mesh/integration/add/", {"kind": kind}).status_code == 200 for kind in kinds())
    added = console.post("/admin/mesh/integration/add/?kind=ingest", {"name": "ci", "target": "ann"})
    [(key, secret)], integration = stored().items(), Integration.objects.get()
    assert secret in added.text
    console.post(page_of(integration, "set"), {"target": "bob", "instructions": "Be brief."})
    assert stored() == {key: secret} and Integration.objects.get().target_agent == bob.agent
    assert secret not in console.get(page_of(integration)).text + console.get(page_of(integration, "set")).text
    assert stored()[key] not in console.post(page_of(integration, "set"), {"target": "bob", "forgotten": key}).text
    for action, statuses in (("pause", ["paused"]), ("resume", ["ok"]), ("test", ["ok"]), ("remove", [])):
        console.post(page_of(integration, action))
        assert [each["status"] for each in manage.list_integrations()] == statuses
    assert len(logged()) == 7 and console.get(page_of(integration)).status_code == 200


def test_a_viewer_looks_and_cannot_act(console, ann, bob):
    stage(ann, bob, "hello")
    console.post("/admin/mesh/user/add/", {"username": "audit", "password": "a long way round", "role": "viewer"})
    assert console.login(username="audit", password="a long way round")
    delivery, viewer = delivery_of(ann.tell(bob)), User.objects.get(username="audit")
    assert "Cancel delivery" not in console.get(page_of(delivery)).text
    for url in (page_of(delivery, "cancel"), page_of(viewer, "role"), page_of(Chat.objects.first(), "write")):
        assert console.post(url, {"role": "operator"}, headers={"Accept": "application/json"}).status_code == 403
    console.post("/admin/mesh/delivery/", {"action": "cancel", "_selected_action": delivery.pk, "index": "0"})
    assert len(logged()) == 1
