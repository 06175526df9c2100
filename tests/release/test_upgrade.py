"""The last release, in use, is upgraded one part at a time."""

import contextlib
import json
import re
import signal

import pytest

from mesh import __version__
from tests.harnesses.desk import Desk
from tests.harnesses.drivers.claude import Claude
from tests.harnesses.drivers.plugins import Pi
from tests.harnesses.scenarios.common import ids_in
from tests.harnesses.terminal import until
from tests.postgres.services import Postgres, query
from tests.release.conftest import InstalledMesh
from tests.release.wheels import LAST_RELEASE, NEW, OLD
from tests.support.basics import unique
from tests.support.http import Endpoint

pytestmark = pytest.mark.needs("pi", "claude")
SPOOLED = 500


def left_to_do(desk):
    """What `transit doctor` does not call ok, for that desk's user."""
    checks = desk.transit("doctor", may_fail=True)["checks"]
    return {check["name"]: f"{check['detail']} {check['fix']}" for check in checks if check["status"] != "ok"}


def send_every_new_kind(desk, window, folder):
    """Gives the ids of what the session must then have seen."""
    lead = desk.peer
    (folder / "plan.txt").write_text("the plan")
    room = lead.create_room(name=unique("team"), members=[window.address])["room"]
    ids = [desk.send(window, "For when you wake.", wake=False)]
    ids.append(desk.send(window, "Here it is.", files=["plan.txt"]))
    ids.append(desk.send(window, "Still at it.", reply_to=ids[0], final=False))

    answer = desk.driver.tool("send_message", to=lead.address, message="Green.")
    answer.arguments["reply_to"] = lambda request: re.findall(r'id="(tx_\w+)"[^>]*>\n' + question, request.text)[-1]
    desk.model.when(question := unique("Is it green") + ":", answer)
    ids.append(answered := desk.send(window, question, expect_reply_seconds=600))
    until(lambda: lead.message_status(id=answered)["request"]["state"] == "answered", "the answer")

    ids.append(ignored := desk.send(window, "Rewrite it.", expect_reply_seconds=600))
    desk.hears(f'kind="request.reminder" reply_to="{ignored}"')
    lead.cancel_message(id=ignored)
    assert room in desk.hears(f'kind="request.cancelled" reply_to="{ignored}"').text
    desk.becomes(window, "idle")
    return ids


@pytest.mark.parametrize("database", ["SQLite", "PostgreSQL"])
def test_hub_host_and_plugins_are_upgraded_in_turn_and_nothing_is_lost(database, stack, tmp_path):
    settings = {"TRANSIT_SEND_RATE": "0", "TRANSIT_LOOP_LIMIT": "0", "TRANSIT_STALL_SECONDS": "2"}
    mesh = InstalledMesh(OLD, **settings)
    if database == "PostgreSQL":
        postgres = stack.enter_context(Postgres())
        query(f"{postgres.url}/postgres", "CREATE DATABASE transit")
        mesh.hub.data.mkdir(mode=0o700)
        (mesh.hub.data / "config.toml").write_text(f'database_url = "{postgres.url}/transit"\n')
    stack.enter_context(mesh)
    hub, beta = mesh.hub, mesh.host("beta")
    assert hub.cli("--version")["version"] == LAST_RELEASE
    lead, clerk = hub.bare_agent("lead", cwd=str(tmp_path)), beta.bare_agent("clerk")
    desks = [stack.enter_context(contextlib.closing(Desk(driver, beta, lead))) for driver in (Pi, Claude)]
    windows, seen = {}, {}
    for desk in desks:
        desk.transit("install", desk.pin.harness)
        windows[desk] = desk.start()
        seen[desk] = [desk.send(windows[desk], "The word is heron.")]
        desk.acknowledged(seen[desk][0])

    stack.callback((site := Endpoint()).shutdown)
    source = mesh.source(clerk.address, reply_url=site.url)
    delivery = clerk.read_message(id=source.deliver())["id"]
    hub.cli("integration", "pause", source.name)
    assert clerk.chat_reply(delivery_id=delivery, conversation_id="c1", message="Held.")["post"] == "pending"
    hub.kill(signal.SIGTERM)
    until(lambda: not clerk.whoami()["connected"], "the link's end")
    spooled = [clerk.send_message(to=lead.address, message=f"item {number}")["id"] for number in range(SPOOLED)]

    # The hub is upgraded.
    hub.install(NEW)
    hub.start()
    hub.await_link()
    lead.register(name="lead", cwd=str(tmp_path))  # A real adapter does this by itself.
    beta.await_link()
    assert [lead.receive(120).id for _ in spooled] == spooled
    assert any(hub.data.glob("backups/before-upgrade-*.zip"))
    assert len(lead.search_messages(query="heron")["entries"]) == len(desks)
    hub.cli("integration", "resume", source.name)
    until(lambda: site.requests, "the pending post")
    assert clerk.refusal("send_message", to="lead", message="Well?", expect_reply_seconds=60) == "invalid_argument"
    assert "upgrade" in hub.fails("spawn", "pi", "w1", "--host", "beta", "--folder", "/", "--as-operator").lower()
    for desk in desks:
        assert left_to_do(desk).keys() == {"versions"}
        seen[desk] += send_every_new_kind(desk, windows[desk], tmp_path)

    # The host's package is upgraded, and then its daemon restarted, with more in its spool.
    beta.install(NEW)
    for desk in desks:
        assert "Restart `transit daemon`" in left_to_do(desk)["versions"]
        seen[desk] += send_every_new_kind(desk, windows[desk], tmp_path)
    with hub.frozen():
        unsent = clerk.send_message(to=lead.address, message="across the spool's upgrade")
        assert unsent["status"] == "spooled"
        beta.kill(signal.SIGTERM)
        beta.start()
    beta.await_link()
    clerk.register(name="clerk")
    until(lambda: "across the spool's upgrade" in lead.bodies(after=SPOOLED), "the rest of the spool")
    for desk in desks:
        seen[desk] += send_every_new_kind(desk, windows[desk], tmp_path)
        assert left_to_do(desk).keys() == {desk.pin.harness}
        assert f"transit install {desk.pin.harness}" in left_to_do(desk)[desk.pin.harness]

    # The plugins are upgraded, and their sessions restarted.
    for desk in desks:
        desk.transit("install", desk.pin.harness)
        windows[desk].kill()
        desk.becomes(windows[desk], "offline")
        resumed = desk.start(desk.driver.resume_command())
        assert resumed.address == windows[desk].address
        seen[desk] += send_every_new_kind(desk, resumed, tmp_path)
        assert [id for id in ids_in(desk.model.requests[-1]) if id in seen[desk]] == seen[desk]
        assert left_to_do(desk) == {}
    assert [json.loads(body)["message"] for *_, body in site.requests] == ["Held."]
    assert hub.cli("delivery", "list", "--state", "dead")["deliveries"] == []
    assert {host["version"] for host in hub.cli("host", "list")["hosts"]} == {__version__}
    assert "Traceback" not in mesh.logs()


def test_a_host_that_is_upgraded_before_its_hub_works_and_says_what_to_upgrade(stack):
    mesh = stack.enter_context(InstalledMesh(OLD))
    lead, beta = mesh.hub.bare_agent("lead"), mesh.host("beta")
    beta.kill(signal.SIGTERM)
    beta.install(NEW)
    beta.start().await_link()
    desk = stack.enter_context(contextlib.closing(Desk(Pi, beta, lead)))
    desk.transit("install", "pi")
    window = desk.start()
    desk.acknowledged(desk.send(window, "Hello."))
    desk.becomes(window, "idle")
    for new in ({"expect_reply_seconds": 60}, {"wake": False}):
        refusal = desk.call(window, "send_message", to=lead.address, message="Well?", **new)
        assert "invalid_argument" in refusal and "upgrade" in refusal.lower()
        desk.becomes(window, "idle")
    desk.call(window, "send_message", to=lead.address, message="A plain one.")
    assert lead.receive().body == "A plain one."
    assert "the hub should be the first" in left_to_do(desk)["versions"]
    assert "Traceback" not in mesh.logs()
