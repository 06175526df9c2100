from datetime import timedelta

import pytest
from django.utils import timezone

from mesh.ledger.membership import census, hosts, names, presence
from mesh.models import Host
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import wire
from tests.support.cast import Machine


def renames(machine):
    return [(each.agent_id, each.name) for each in presence.briefing(machine.pk)[1].renames]


def listed(asker, **filters):
    return [agent["address"] for agent in asker.list_agents(**filters)["agents"]]


def test_an_old_address_forwards_until_somebody_takes_it(ann, bob, beta):
    beta.name(bob.caller.uid, "reviewer")
    assert ann.send_message(to="bob@beta", message="forwarded")["to"] == "reviewer@beta"
    newcomer = beta.player("bob")
    ann.tell("bob@beta", "new")
    assert (bob.bodies(), newcomer.bodies()) == (["forwarded"], ["new"])


def test_waiting_mail_names_its_sender_so_that_the_hint_works(ann, bob, alpha):
    bob.acknowledge(ann.tell(bob, "shown"))
    ann.tell(bob, "waiting")
    alpha.name(ann.caller.uid, "builder")
    assert [entry["from"] for entry in bob.entries()] == ["ann@alpha", "builder@alpha"]


def test_a_replayed_name_change_does_not_undo_later_ones(bob, beta):
    first = beta.name(bob.caller.uid, "first")
    beta.name(bob.caller.uid, "second")
    other = beta.player("first")
    census.apply_change(beta.pk, first)
    assert (bob.address, other.address) == ("second@beta", "first@beta")


def test_a_takeover_appends_open_mail_and_keeps_both_agents_rooms_and_blocks(ann, bob, cat, beta, alpha):
    pest = alpha.player("pest")
    shared, own = (ann.create_room(name=name)["room"] for name in ("shared", "own"))
    bob.join_room(room=shared), cat.join_room(room=shared), cat.join_room(room=own)
    cat.block_contact(address=pest.address)
    seen = ann.tell(cat, "seen")
    cat.acknowledge(seen)
    late = ann.tell(cat, "for the session")
    ann.tell(bob, "for the role"), ann.tell(shared, "for both")

    beta.name(bob.caller.uid, "bob", absorbs=cat.caller.uid)
    assert [(e["seq"], e["body"]) for e in bob.entries()] == [
        (1, "for the role"),
        (2, "for both"),
        (3, "for the session"),
    ]
    assert [room["room"] for room in bob.list_rooms()["rooms"] if room["joined"]] == [own, shared]
    assert pest.refusal("send_message", to="bob@beta", message="x") == "contact_required"
    assert ann.send_message(to="cat@beta", message="forwarded")["to"] == "bob@beta"
    assert bob.read_message(id=seen)["body"] == "seen"
    cat.acknowledge(late)  # under the id that it had when the push went out
    assert bob.read_message(id=late)["state"] == "injected"


def test_a_daemon_that_lost_its_spool_gets_its_agents_back_by_name(ann, bob, beta):
    ann.tell(bob, "kept")
    beta.report(bob, "offline")
    assert beta.player("bob").bodies() == ["kept"]


def test_the_hub_wins_until_the_daemon_has_confirmed_its_rename(bob, beta):
    names.rename("bob", " Reviewer@beta ")
    beta.name(bob.caller.uid, "mine")
    assert (bob.address, renames(beta)) == ("reviewer@beta", [(bob.caller.uid, "reviewer")])
    beta.name(bob.caller.uid, "reviewer")
    beta.name(bob.caller.uid, "mine")
    assert (bob.address, renames(beta)) == ("mine@beta", [])


def test_a_name_that_the_operator_has_just_given_away_is_not_taken_over(ann, bob, beta):
    ann.tell(bob, "private")
    names.rename("bob", "reviewer")
    beta.name("ag_rival", "reviewer", kind="pi")
    assert dict(renames(beta))["ag_rival"].startswith("pi-")
    assert (bob.address, bob.bodies()) == ("reviewer@beta", ["private"])


def test_rename_refuses_a_name_in_use_or_reserved(bob, cat):
    for address, new, code in (
        ("bob", "cat", "name_taken"),
        ("bob", "transit", "reserved_name"),
        ("operator", "x", "reserved_name"),
    ):
        with pytest.raises(TransitError) as refusal:
            names.rename(address, new)
        assert refusal.value.code == code


def test_release_frees_an_offline_name_with_its_forwards_and_buries_its_mail(ann, bob, beta):
    beta.name(bob.caller.uid, "reviewer")
    waiting = ann.tell(bob)
    with pytest.raises(TransitError, match="live"):
        names.release("reviewer")
    beta.report(bob, "offline")
    names.release("reviewer")
    assert [(entry["kind"], entry["reply_to"]) for entry in ann.entries()] == [("undeliverable", waiting)]
    assert {ann.refusal("send_message", to=to, message="x") for to in ("bob@beta", "reviewer@beta")} == {"no_route"}
    assert renames(beta) == [(bob.caller.uid, None)]
    beta.name(bob.caller.uid, None)
    assert (renames(beta), beta.player("reviewer").entries()) == ([], [])


def test_live_agents_are_listed_first_and_automatic_ones_only_while_live(ann, bob, beta):
    beta.player("aaron", "offline"), beta.player("pi-aaaa", "offline", "auto"), beta.player("pi-bbbb", "busy", "auto")
    assert listed(ann) == ["ann@alpha", "bob@beta", "pi-bbbb@beta", "aaron@beta"]
    assert listed(ann, host="ALPHA") == ["ann@alpha"]
    assert (listed(ann, query="BOB project"), listed(ann, query="%")) == (["bob@beta"], [])


def test_a_roster_without_ids_makes_agents_by_name_and_is_whole(ann, bob, beta):
    entries = [
        wire.RosterEntry("plain", "codex", status="working"),
        wire.RosterEntry("operator"),
        wire.RosterEntry("Bad!"),
    ]
    presence.apply_roster(beta.pk, beta.link, wire.Roster(entries))
    statuses = {agent["address"]: agent["status"] for agent in ann.list_agents(host="beta")["agents"]}
    assert statuses == {"plain@beta": "busy", "bob@beta": "offline"}


def test_the_links_of_a_dead_hub_process_lapse(ann, bob, alpha, beta):
    Host.objects.update(seen_at=timezone.now() - timedelta(seconds=presence.LEASE_SECONDS + 1))
    assert presence.renew_links([alpha.link]) == {alpha.link}
    assert (ann.agent.status, bob.agent.status) == ("idle", "offline")


def test_a_revoked_hosts_mail_is_dead_and_its_names_start_afresh(ann, bob):
    waiting = ann.tell(bob)
    hosts.revoke(" BETA ")
    assert [entry["reply_to"] for entry in ann.entries()] == [waiting]
    assert listed(ann) == ["ann@alpha"]
    assert Machine("beta").player("bob").entries() == []


class TestEnrolment:
    def test_a_code_works_once_however_it_is_typed(self, ledger):
        code = hosts.invite("Gamma")["code"]
        granted = hosts.enrol(f" {code.upper().replace('-', ' ')}\n", "1")
        assert hosts.authenticate(granted["device_token"]).name == granted["host"] == "gamma"
        with pytest.raises(TransitError, match="host add"):
            hosts.enrol(code, "1")

    def test_a_code_lasts_fifteen_minutes(self, ledger):
        code = hosts.invite("gamma")["code"]
        assert timedelta(minutes=14) < Host.objects.get().code_expires_at - timezone.now() <= timedelta(minutes=15)
        Host.objects.update(code_expires_at=timezone.now())
        with pytest.raises(TransitError, match="expired"):
            hosts.enrol(code, "1")

    def test_only_hashes_are_stored(self, ledger):
        code = hosts.invite("gamma")["code"]
        assert code not in str(Host.objects.values().get())
        assert hosts.enrol(code, "1")["device_token"] not in str(Host.objects.values().get())

    def test_a_reinstalled_machine_keeps_its_agents_but_a_connected_one_is_not_replaced(self, bob, beta):
        with pytest.raises(TransitError, match="in use"):
            hosts.invite("beta")
        presence.link_down(beta.link)
        assert Machine("beta").pk == beta.pk and not bob.agent.retired_at
