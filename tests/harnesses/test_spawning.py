"""The real programs, as a daemon starts them."""

import contextlib
import re
import threading

import pytest

from tests.harnesses.drivers.claude import Claude
from tests.harnesses.drivers.codex import Codex
from tests.harnesses.drivers.plugins import Pi
from tests.harnesses.model import Say
from tests.harnesses.terminal import until
from tests.harnesses.workshop import MODELS, Workshop
from tests.support.basics import unique


@pytest.fixture
def make_workshop(mesh, peer):
    with contextlib.ExitStack() as stack:
        yield lambda *drivers: stack.enter_context(
            contextlib.closing(Workshop(drivers, mesh.host(unique("shop")), peer))
        )


@pytest.mark.parametrize(
    "driver", [pytest.param(each, marks=pytest.mark.needs(each.pin), id=each.pin) for each in MODELS]
)
def test_it_starts_with_a_model_is_stopped_mid_turn_and_resumes(driver, make_workshop, peer):
    shop = make_workshop(driver)
    shop.model.when("Take your time.", Say(after=(never := threading.Event())))
    address = peer.spawn_agent(name="w1", message="The word is heron.", **shop.where(driver))["address"]
    assert shop.hears("The word is heron.").model == MODELS[driver].removeprefix("mock/")
    until(lambda: shop.live() == {address: "idle"}, "its first turn to end")

    peer.send_message(to=address, message="Take your time.")
    shop.hears("Take your time.")
    peer.stop_agent(address=address)
    until(lambda: not shop.live() and not shop.leftovers(), "all of it to end")
    if driver is Codex:
        until(lambda: "turn_aborted" in next(shop.home.glob(".codex/sessions/**/*.jsonl")).read_text(), "the interrupt")
    never.set()

    peer.spawn_agent(name="w1", message="Which word?", resume=True, **shop.where(driver))
    assert "The word is heron." in shop.hears("Which word?").text
    assert list(shop.live()) == [address]


@pytest.mark.needs("pi", "claude", "codex")
def test_a_lead_starts_two_workers_on_another_host_gets_their_answers_and_stops_them(make_desk, make_workshop, mesh):
    desk, shop = make_desk(Pi, on=mesh.hub), make_workshop(Claude, Codex)
    lead = desk.start()

    def call_with_approval(tool, **arguments):
        script = desk.prompt(lead, desk.driver.tool(tool, **arguments))
        lead.shows(f"Allow {tool}")
        lead.press("Enter")
        result = until(lambda: script.results, f"the result of {tool}")[0]
        desk.becomes(lead, "idle")
        return result

    workers = {f"{driver.pin}-worker@{shop.node.name}": driver for driver in shop.drivers}
    for address, driver in workers.items():
        name = address.partition("@")[0]
        result = call_with_approval("spawn_agent", name=name, worktree=name, **shop.where(type(driver)))
        assert f"{shop.project}/.transit-worktrees/{name}" in result

    for address, driver in workers.items():
        answer = driver.tool("send_message", to=lead.address, message=f"Done by {driver.pin}.")
        answer.arguments["reply_to"] = lambda request: re.findall(r'<transit [^>]*id="(tx_\w+)"', request.text)[-1]
        shop.model.when(question := f"A task for {driver.pin}.", answer)
        desk.call(lead, "send_message", to=address, message=question, expect_reply_seconds=600)
        assert f'from="{address}"' in desk.hears(f"Done by {driver.pin}.").text
        desk.becomes(lead, "idle")
    assert mesh.hub.cli("request", "list")["requests"] == []

    for address in workers:
        assert address in call_with_approval("stop_agent", address=address)
    until(lambda: not shop.live() and not shop.leftovers(), "every window and harness to end")
