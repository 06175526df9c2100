"""Unless a test scripts it, the mock model ignores the tmux line, and so gets its mail from the hook."""

import threading
import time

from mesh.protocol.adapters.line import LINE
from mesh.protocol.schedules import HOLD_SECONDS
from tests.harnesses.drivers.gemini import Gemini
from tests.harnesses.model import Call, Say
from tests.harnesses.scenarios.common import AWKWARD, Scenarios, catch_up, envelope_in, ids_in
from tests.harnesses.terminal import until


def listed(desk):
    [agent] = desk.peer.list_agents(query=str(desk.project))["agents"]
    return agent


class TestGemini(Scenarios):
    driver = Gemini

    def test_a_half_typed_prompt_is_neither_changed_nor_sent(self, desk):
        """Only typing wakes it, so the mail has to wait until the draft has gone."""
        window = desk.start()
        window.type("drop the old table")
        id = desk.send(window, "Status?")
        time.sleep(3 * HOLD_SECONDS)
        assert not desk.model.requests
        window.submit(" tomorrow, not now")
        assert ("user", "drop the old table tomorrow, not now") in desk.hears(id).said

    def test_a_quiet_message_starts_no_turn_and_is_in_the_next_whoever_starts_it(self, desk):
        """The first request of a peer's turn holds only the line, so there it comes with the message that wakes."""
        window = desk.start()
        ids = [desk.send(window, AWKWARD, wake=False)]
        time.sleep(3 * HOLD_SECONDS)
        assert not desk.model.requests
        desk.prompt(window, Say())
        assert 'truncated="1"' in envelope_in(desk.model.requests[0], ids[0])
        desk.acknowledged(ids[0])
        ids.append(desk.send(window, "for the peer's turn", wake=False))
        assert catch_up(desk, window) == ids

    def test_what_the_model_reads_after_the_line_is_shown_once_and_attaches_no_file(self, desk):
        window = desk.start()
        until(lambda: listed(desk)["push"], "the line")
        (desk.project / "a.txt").write_text("the file's secret")
        steps = [Call("activate_skill", {"name": "transit"}), desk.driver.tool("read_inbox")]
        script = desk.model.when(LINE, *steps)
        desk.acknowledged(id := desk.send(window, body := f"Ask ann@host about @a.txt\n{AWKWARD}"))
        skill, inbox = script.results
        assert "Call `whoami` first" in skill and body in inbox
        assert catch_up(desk, window) == [id]
        assert not desk.model.latest("the file's secret")

    def test_it_wakes_after_an_interrupted_turn(self, desk):
        window = desk.start()
        desk.prompt(window, Say(after=threading.Event()))
        desk.becomes(window, "busy")
        window.press("Escape")
        desk.acknowledged(desk.send(window, "Are you there?"))

    def test_outside_tmux_it_has_no_push_and_gets_its_mail_as_a_turn_ends(self, desk):
        window = desk.start(["env", "-u", "TMUX", "-u", "TMUX_PANE", *desk.driver.command()])
        id = desk.send(window, AWKWARD)
        time.sleep(3 * HOLD_SECONDS)
        assert not desk.model.requests and not listed(desk)["push"]
        assert window.address in desk.call(window, "whoami")
        desk.acknowledged(id)
        assert ids_in(request := desk.hears(id)) == [id]
        assert AWKWARD in request.raw_text
        until(lambda: (listed(desk)["status"], listed(desk)["push"]) == ("idle", False), "it to be idle without push")
