import threading

import psutil

from tests.harnesses.drivers.codex import Codex, LoneCodex
from tests.harnesses.drivers.starting import answer_waiting_mail, running
from tests.harnesses.model import Say
from tests.harnesses.scenarios.common import Scenarios, catch_up
from tests.harnesses.terminal import until
from tests.support.basics import unique


def close(window):
    """Kills the window alone, and leaves the shared server running."""
    launcher = psutil.Process(window.pid)
    for process in [*launcher.children(), launcher]:
        process.kill()


class EveryMode(Scenarios):
    def test_the_skill_and_the_tools_are_there_and_only_accepting_a_contact_asks(self, desk):
        window = desk.start()
        assert window.address in desk.call(window, "whoami")
        assert "transit/SKILL.md" in desk.model.requests[-1].text
        desk.becomes(window, "idle")
        desk.prompt(window, desk.driver.tool("accept_contact_request", request_id="none"))
        window.shows("Allow")

    def test_after_an_interrupt_a_message_waits_for_the_next_turn_and_arrives_once(self, desk):
        window = desk.start()
        desk.prompt(window, Say(after=threading.Event()))
        desk.becomes(window, "busy")
        window.press("Escape")
        desk.becomes(window, "idle")
        id = desk.send(window, "after the interrupt")
        desk.prompt(window, Say())
        assert catch_up(desk, window) == [id]

    def test_a_fork_gets_its_own_address(self, desk):
        window = desk.start()
        desk.acknowledged(desk.send(window, "before the fork"))
        desk.becomes(window, "idle")
        window.submit("/fork")
        (fork,) = until(lambda: desk.live().keys() - {window.address}, "the fork to register")
        assert fork in desk.call(window, "whoami")
        desk.becomes(window, "offline")


class TestCodex(EveryMode):
    driver = Codex

    def test_mail_that_waits_at_the_start_is_shown_with_the_tools_to_answer_it(self, desk, peer):
        answer_waiting_mail(desk, peer)

    def test_each_window_has_its_own_name_not_the_first_ones(self, desk):
        names = [unique("first"), unique("second")]
        windows = [desk.start(TRANSIT_AGENT_NAME=name) for name in names] + [desk.start()]
        assert [window.address.partition("@")[0] for window in windows[:2]] == names
        assert windows[2].address.startswith("codex-")
        for window in windows:
            assert window.address in desk.call(window, "whoami")

    def test_a_closed_window_is_offline_while_the_server_lives_and_can_be_resumed(self, desk):
        window = desk.start()
        desk.acknowledged(earlier := desk.send(window, "before closing"))
        desk.becomes(window, "idle")
        close(window)
        desk.becomes(window, "offline")
        assert running(desk, "--managed-daemon")
        waiting = desk.send(window, "while it is closed")
        resumed = desk.start(desk.driver.resume_command())
        assert resumed.address == window.address
        assert catch_up(desk, resumed) == [earlier, waiting]

    def test_a_window_stays_reachable_once_the_first_ones_thread_is_unloaded(self, desk):
        config = desk.home / ".codex/config.toml"
        config.write_text(f"thread_unload_delay_secs = 1\n{config.read_text()}")
        first, second = desk.start(), desk.start()
        close(first)
        until(lambda: len(list(desk.home.glob(".codex/thread-writer-locks/[!.]*"))) == 1, "the thread to be unloaded")
        desk.becomes(first, "offline")
        desk.acknowledged(desk.send(second, "Still there?"))
        assert desk.live().keys() == {second.address}


class TestLoneCodex(EveryMode):
    driver = LoneCodex

    def test_clearing_keeps_the_address_and_loses_nothing(self, desk):
        """Mail waits for the new conversation's first turn."""
        window = desk.start()
        locks = desk.home / ".codex/thread-writer-locks"
        earlier = set(locks.glob("[!.]*"))
        window.submit("/new")
        until(lambda: set(locks.glob("[!.]*")) - earlier, "the new conversation")
        ids = [desk.send(window, f"around the clear {number}") for number in range(3)]
        desk.prompt(window, Say())
        assert catch_up(desk, window) == ids
        assert desk.live().keys() == {window.address}
