"""The hub or a daemon goes away, and nothing is lost."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.agents import Refused
from tests.support.basics import until, uuid7


def first_arrivals(session, count):
    arrived = {}
    while len(arrived) < count:
        arrived.setdefault(session.receive().id)
    return list(arrived)


def test_a_host_carries_on_without_its_hub_and_catches_up_in_order(own_mesh):
    mesh = own_mesh
    beta, gamma = mesh.host("beta"), mesh.host("gamma")
    bob, neighbour, far = beta.bare_agent(), beta.bare_agent(), gamma.bare_agent()
    mesh.hub.kill()
    until(lambda: not bob.whoami()["connected"], "the link to drop")
    assert bob.refusal("list_rooms") == bob.refusal("send_message", to="stranger", message="x") == "hub_unavailable"

    local = bob.send_message(to=neighbour.address.split("@")[0], message="next door")
    assert local["status"] == "spooled" and neighbour.receive().id == local["id"]
    neighbour.acks = False
    unacknowledged = bob.send_message(to=neighbour.address, message="crash before the acknowledgement")["id"]
    assert neighbour.receive().id == unacknowledged
    picky = beta.bare_session()
    picky.acks = False
    unwanted = neighbour.send_message(to=picky.register()["address"], message="refused for good")["id"]
    picky.tell(t="deliver_nak", id=picky.receive().id, code="unsupported", retryable=False)
    key = uuid7()
    sent = [bob.send_message(to=far.address, message="under the old name", message_id=key)["id"]]
    renamed = bob.claim_name(name="builder")["address"]
    sent += [bob.send_message(to=far.address, message=f"step {n}")["id"] for n in range(20)]
    astray = bob.send_message(to="nobody@gamma", message="lost?")["id"]

    beta.kill()
    assert bob.refusal("send_message", to=far.address, message="no daemon") == "daemon_unavailable"
    beta.start()
    neighbour.acks = True
    assert (bob.register()["address"], neighbour.address) == (renamed, neighbour.register()["address"])
    assert neighbour.receive().id == unacknowledged
    assert bob.send_message(to=far.address, message="under the old name", message_id=key)["id"] == sent[0]
    assert beta.cli("status")["spool"] == 25

    mesh.hub.start()
    assert first_arrivals(far, len(sent)) == sent
    notice = bob.receive()
    assert (notice.attrs["kind"], notice.attrs["reply_to"]) == ("undeliverable", astray)
    until(lambda: [e["state"] for e in neighbour.read_inbox(after=0)["entries"]] == ["injected"] * 2, "the ledger")
    assert neighbour.drain(0.2) == [] and beta.cli("status")["spool"] == 0
    assert far.read_message(id=sent[-1])["from"] == renamed
    assert neighbour.message_status(id=unwanted)["recipients"][0]["state"] == "queued"  # the refusal died in the crash


def test_a_hub_that_freezes_gets_each_send_once_and_its_late_refusal_is_not_lost(own_mesh):
    mesh = own_mesh
    beta = mesh.host("beta")
    ann, bob = mesh.host("gamma").bare_agent(), beta.bare_agent()
    with mesh.hub.frozen(), ThreadPoolExecutor(2) as pool:
        good, astray = pool.map(lambda to: bob.send_message(to=to, message="once"), [ann.address, "nobody@gamma"])
    assert ann.receive().id == good["id"] and bob.receive().attrs["reply_to"] == astray["id"]
    assert (good["status"], astray["status"]) == ("spooled", "spooled")

    until(lambda: bob.check_inbox()["open"] == 0, "the notice's acknowledgement")
    assert [entry["id"] for entry in ann.read_inbox(after=0)["entries"]] == [good["id"]]

    beta.kill()
    committed = [ann.send_message(to=bob.address, message=f"step {n}")["id"] for n in range(20)]
    mesh.hub.kill()
    mesh.hub.start()
    beta.start()
    bob.register()
    assert first_arrivals(bob, len(committed)) == committed


def test_a_full_spool_refuses_the_next_message_and_drains_whole(own_mesh):
    mesh = own_mesh
    beta = mesh.host("beta")
    sender = beta.bare_agent()
    mesh.hub.kill()
    until(lambda: not sender.whoami()["connected"], "the link to drop")

    def send(n):
        try:
            return sender.send_message(to="operator@transit", message=str(n))["status"]
        except Refused as refused:
            return refused.code

    with ThreadPoolExecutor(32) as pool:
        outcomes = list(pool.map(send, range(10_005)))
    assert (outcomes.count("spooled"), outcomes.count("spool_full")) == (10_000, 5)
    mesh.hub.start()
    until(lambda: beta.cli("status")["spool"] == 0, "the spool to drain", 180)
    assert [entry["seq"] for entry in mesh.hub.cli("inbox", "--as-operator", "--after", 9999)["entries"]] == [10_000]


def test_a_long_same_host_message_is_read_from_the_spool_by_its_recipient_and_sender_alone(own_mesh):
    beta = own_mesh.host("beta")
    ann, bob, cat = (beta.bare_agent() for _ in range(3))
    own_mesh.hub.kill()
    until(lambda: not bob.whoami()["connected"], "the link to drop")
    id = ann.send_message(to=bob.address, message="0123456789" * 630)["id"]
    assert bob.receive().attrs["truncated"] == "1"
    until(lambda: bob.read_message(id=id)["state"] == "injected", "the acknowledgement")
    from_spool = [each.read_message(id=id) for each in (ann, bob)]
    assert cat.refusal("read_message", id=id) == "hub_unavailable"

    own_mesh.hub.start()
    until(lambda: bob.whoami()["connected"] and bob.read_message(id=id)["seq"], "the hub's answer")
    assert from_spool == [each.read_message(id=id) | {"seq": None} for each in (ann, bob)]
