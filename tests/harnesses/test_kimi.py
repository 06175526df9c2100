"""The tmux line on a real harness that has only `transit mcp` and a name."""

import threading
import time

import pytest

from mesh.protocol.adapters.line import LINE
from mesh.protocol.schedules import HOLD_SECONDS
from tests.harnesses.drivers.kimi import Kimi
from tests.harnesses.model import Say
from tests.harnesses.scenarios.common import AWKWARD, stopped
from tests.harnesses.terminal import until
from tests.support.basics import unique

LONG_ENOUGH_TO_TYPE = 3 * HOLD_SECONDS


@pytest.fixture
def desk(make_desk):
    return make_desk(Kimi, install=False)


def start(desk, *options, name=None):
    return desk.start([*desk.driver.command(), *options], TRANSIT_AGENT_NAME=name or unique("kimi"))


def lines_in(request):
    return sum(LINE in text for role, text in request.said if role == "user")


def reads_at_the_line(desk, *then):
    return desk.model.when(LINE, desk.driver.tool("read_inbox"), *then)


class TestKimi:
    driver = Kimi

    def test_the_line_wakes_it_and_it_reads_answers_and_closes(self, desk, peer):
        window = start(desk, "--yolo")
        (desk.project / "a.txt").write_text("the file's secret")
        with stopped(desk.node):
            id = desk.send(window, body := f"About @a.txt:\n{AWKWARD}", expect_reply_seconds=600)
            answer = desk.driver.tool("send_message", to=peer.address, message="green", reply_to=id)
            script = reads_at_the_line(desk, answer, desk.driver.tool("mark_handled", delivery_id=id))
        until(lambda: desk.state(id) == "handled", "the entry to be closed")
        assert body in script.results[0]
        assert id not in desk.model.requests[0].text and not desk.model.latest("the file's secret")
        [reply] = [each for each in peer.drain(1) if each.attrs["kind"] == "dm"]
        assert (reply.attrs["from"], reply.body) == (window.address, "green")

    def test_one_line_is_outstanding_until_the_inbox_is_read(self, desk):
        window = start(desk, "--yolo")
        ids = [desk.send(window, "the first")]
        desk.hears(LINE)
        ids += [desk.send(window, f"item {number}") for number in range(5)]
        time.sleep(LONG_ENOUGH_TO_TYPE)
        assert lines_in(desk.model.requests[-1]) == 1
        inbox = desk.call(window, "read_inbox")
        assert all(id in inbox for id in ids)
        desk.send(window, "after the read")
        until(lambda: lines_in(desk.model.requests[-1]) == 2, "a second line")

    def test_nothing_is_typed_at_a_dialog(self, desk):
        window = start(desk)
        made = desk.project / "made"
        desk.prompt(window, desk.driver.shell(f"touch {made}"))
        window.shows(desk.driver.approval)
        desk.needs(window, "blocked")
        desk.send(window, "yes")
        time.sleep(LONG_ENOUGH_TO_TYPE)
        assert desk.driver.approval in window.screen() and "Transit:" not in window.screen()
        window.answer(desk.driver.approval, "Escape")
        desk.hears(LINE)
        desk.needs(window, None)
        assert not made.exists()

    def test_the_line_waits_for_a_draft_and_for_the_turn(self, desk):
        window = start(desk)
        desk.model.when("tomorrow", Say("The long answer.", after=(go_on := threading.Event())))
        window.type("drop the old table")
        desk.send(window, "Status?")
        time.sleep(LONG_ENOUGH_TO_TYPE)
        assert not desk.model.requests
        window.submit(" tomorrow, not now")
        desk.hears("drop the old table tomorrow, not now")
        desk.becomes(window, "busy")
        time.sleep(LONG_ENOUGH_TO_TYPE)
        assert "Transit:" not in window.screen()
        go_on.set()
        assert ("assistant", "The long answer.") in desk.hears(LINE).said

    def test_a_quiet_message_brings_no_line_and_mail_outlasts_the_window(self, desk):
        window = start(desk, "--yolo", name=(name := unique("kimi")))
        ids = [desk.send(window, "for later", wake=False)]
        time.sleep(LONG_ENOUGH_TO_TYPE)
        assert not desk.model.requests
        window.kill()
        desk.becomes(window, "offline")
        ids.append(desk.send(window, "while it is away"))
        script = reads_at_the_line(desk)
        assert start(desk, "--yolo", name=name).address == window.address
        inbox = until(lambda: script.results, "the inbox")[0]
        assert inbox.index(ids[0]) < inbox.index(ids[1])
