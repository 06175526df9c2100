"""What every harness must do. A test class inherits these, and names its `driver`."""

import contextlib
import re
import shlex
import threading
import time

import pytest

from mesh.protocol.schedules import HOLD_SECONDS
from tests.harnesses.model import Say
from tests.harnesses.terminal import until
from tests.support.basics import unique
from tests.support.repositories import git, repository

AWKWARD = 'Review this:\n\n    if a < b && c > "d":\n\treturn "&amp; <b>"\n  done 🚀 naïve'
LONG_ANSWER = "".join(
    f"Point {number} here. " for number in range(3000)
)  # Gemini CLI stops a model that repeats itself.


def envelope_in(request, id):
    (envelope,) = re.findall(rf'<transit from="[^"]*" id="{id}".*?</transit>', request.text, re.DOTALL)
    return envelope


def ids_in(request):
    return re.findall(r'<transit from="[^"]*" id="(\w+)"', request.text)


def catch_up(desk, window):
    """The ids that the session holds, in order. A last message makes sure that no repeat is still on its way."""
    last = desk.send(window, unique("that is all"))
    *earlier, final = ids_in(desk.hears(last))
    assert final == last
    return earlier


@contextlib.contextmanager
def running_command(desk, window, *then):
    """The session is inside a shell command, which must have run to its end undisturbed afterwards."""
    started, release = desk.project / unique("started"), desk.project / unique("release")
    waiting = f"touch {started}; until [ -e {release} ]; do sleep 0.2; done; echo finished-$((6 * 7))"
    script = desk.prompt(window, desk.driver.shell(waiting), *then)
    until(started.exists, "the command to start")
    yield
    assert not script.results
    release.touch()
    assert "finished-42" in until(lambda: script.results, "the command's result")[0]


@contextlib.contextmanager
def stopped(node):
    node.kill()
    try:
        yield
    finally:
        node.start()


class Scenarios:
    def test_an_idle_session_wakes_with_the_envelope_intact(self, desk, peer):
        window = desk.start()
        id = desk.send(window, AWKWARD)
        head, *rest = envelope_in(desk.hears(id), id).split("\n")
        assert head.startswith(f'<transit from="{peer.address}" id="{id}"')
        hint = f'<reply tool="send_message" to="{peer.address}" reply_to="{id}"/>'
        assert "\n".join(rest) == f"{AWKWARD}\n{hint}\n</transit>"
        desk.acknowledged(id)

    def test_the_model_answers_from_the_sessions_address(self, desk, peer):
        window = desk.start()
        desk.model.when("Is it green?", desk.driver.tool("send_message", to=peer.address, message=AWKWARD))
        desk.send(window, "Is it green?")
        answer = until(lambda: peer.drain(0.1), "the answer")[0]
        assert (answer.attrs["from"], answer.body) == (window.address, AWKWARD)

    def test_a_file_is_sent_and_saved_with_no_prompt(self, desk, peer):
        window = desk.start()
        (desk.project / "run.log").write_text("green")
        desk.call(window, "send_message", to=peer.address, message="the log", files=["run.log"])
        id = peer.receive().attrs["attachments"]
        assert f"{id}-run.log" in desk.call(window, "save_attachment", attachment_id=id)
        assert (desk.project / ".transit-files" / f"{id}-run.log").read_text() == "green"

    def test_messages_during_a_command_arrive_afterwards_once_and_in_order(self, desk):
        window = desk.start()
        with running_command(desk, window):
            desk.becomes(window, "busy")
            ids = [desk.send(window, "use port 80"), desk.send(window, "correction: 8080")]
            time.sleep(2.5 * HOLD_SECONDS)  # an adapter that injects at each retry would now have done so thrice
            assert not desk.model.latest(ids[0])
        assert catch_up(desk, window) == ids
        desk.becomes(window, "idle")

    def test_a_message_during_an_answer_arrives_afterwards(self, desk):
        window = desk.start()
        desk.prompt(window, Say("The long answer.", after=(go_on := threading.Event())))
        id = desk.send(window, "One more thing.")
        desk.becomes(window, "busy")
        go_on.set()
        assert ("assistant", "The long answer.") in desk.hears(id).said
        assert catch_up(desk, window) == [id]

    def test_a_backlog_of_fifty_arrives_whole_and_in_order(self, desk):
        window = desk.start()
        with stopped(desk.node):
            ids = [desk.send(window, f"item {number}\n  of the backlog") for number in range(50)]
        for number, id in enumerate(ids):
            assert f"\nitem {number}\n  of the backlog\n" in envelope_in(desk.hears(id), id)
        assert catch_up(desk, window) == ids
        for id in ids:
            desk.acknowledged(id)

    def test_kill_and_resume_keeps_the_address_and_loses_nothing(self, desk):
        window = desk.start()
        ids = [desk.send(window, "before the turn")]
        desk.acknowledged(ids[0])
        desk.becomes(window, "idle")
        desk.prompt(window, Say(after=threading.Event()))
        ids.append(desk.send(window, "during the turn"))
        desk.becomes(window, "busy")
        window.kill()
        desk.becomes(window, "offline")
        ids.append(desk.send(window, "while it is away"))

        resumed = desk.start(desk.driver.resume_command())
        assert resumed.address == window.address
        assert catch_up(desk, resumed) == ids

    def test_two_sessions_in_one_folder_stay_distinct(self, desk):
        first, second = desk.start(), desk.start()
        assert first.address != second.address
        desk.call(first, "send_message", to=second.address, message="from the first")
        assert f'<transit from="{first.address}"' in desk.hears("\nfrom the first\n").text
        desk.becomes(second, "idle")
        desk.call(second, "send_message", to=first.address, message="from the second")
        request = desk.hears("\nfrom the second\n")
        assert re.findall(r'<transit from="([^"]+)" id="tx_[0-9a-f]{12}"', request.text) == [second.address]

    def test_clearing_keeps_the_address_and_loses_nothing(self, desk):
        window = desk.start()
        desk.acknowledged(earlier := desk.send(window, "for the old conversation"))
        desk.hears(earlier)
        desk.becomes(window, "idle")
        window.submit(desk.driver.clear)
        until(lambda: "for the old conversation" not in window.screen(), "an empty conversation")
        ids = [desk.send(window, f"around the clear {number}") for number in range(3)]
        assert catch_up(desk, window) == ids
        desk.becomes(window, "idle")
        assert window.address in desk.call(window, "whoami")
        assert desk.live().keys() == {window.address}

    def test_compacting_while_messages_arrive_keeps_the_address_and_loses_nothing(self, desk):
        window = desk.start()
        for ending in ("The first half.", "The second half."):  # Pi and OMP leave a short conversation as it is
            desk.prompt(window, Say(f"{LONG_ANSWER}\n\n{ending}"))
            window.shows(ending)
            desk.becomes(window, "idle")
        with desk.model.slow_summary() as is_compacting:
            window.submit(desk.driver.compact)
            until(is_compacting, "the request for a summary")
            ids = [desk.send(window, f"while compacting {number}") for number in range(3)]
            time.sleep(HOLD_SECONDS)
        assert catch_up(desk, window) == ids
        for id in ids:
            desk.acknowledged(id)
        assert desk.live().keys() == {window.address}

    def test_a_headless_child_is_not_taken_for_its_parent(self, desk):
        name = unique("parent")
        window = desk.start(TRANSIT_AGENT_NAME=name)
        assert window.address == f"{name}@{desk.node.name}"
        child = desk.model.when("childs-own-task", desk.driver.tool("whoami"))
        (launcher := desk.project / "child.sh").write_text(shlex.join(desk.driver.headless_command("childs-own-task")))
        parent = desk.prompt(window, desk.driver.shell(f"sh {launcher} < /dev/null"))
        id = desk.send(window, "for the parent")
        assert window.address not in until(lambda: child.results, "the child's whoami")[0]
        until(lambda: parent.results, "the child to end")
        assert id not in desk.hears("childs-own-task").text
        assert catch_up(desk, window) == [id]

    def test_a_half_typed_prompt_is_neither_changed_nor_sent(self, desk):
        window = desk.start()
        window.type("drop the old table")
        desk.acknowledged(id := desk.send(window, "Status?"))
        desk.hears(id)
        desk.becomes(window, "idle")
        assert not desk.model.latest("drop the old table")
        window.submit(" tomorrow, not now")
        desk.hears("drop the old table tomorrow, not now")

    def test_a_cut_line_is_flagged_and_can_be_read_whole(self, desk):
        window = desk.start()
        line = "check the logs, " * 312 + "do not deploy"
        id = desk.send(window, line)
        assert 'truncated="1"' in envelope_in(desk.hears(id), id)
        desk.becomes(window, "idle")
        assert line in desk.call(window, "read_message", id=id)

    def test_the_harness_works_without_a_daemon_and_joins_when_one_starts(self, desk):
        with stopped(desk.node):
            window = desk.launch()
            desk.prompt(window, Say("Working as usual."))
            window.shows("Working as usual.")
        (window.address,) = until(desk.live, "the session to register")
        desk.hears(desk.send(window, "Welcome back."))

    def test_a_permission_prompt_is_blocked_until_it_is_answered(self, desk):
        if not desk.driver.shows_dialogs:
            pytest.skip("Nothing outside this harness shows a dialog.")
        window = desk.start()
        go_on = threading.Event()
        for key in ("Enter", "Escape"):
            desk.prompt(window, desk.driver.tool("accept_contact_request", request_id="none"), Say(after=go_on))
            window.shows(desk.driver.approval)
            until(lambda: "accept_contact_request" in desk.needs(window, "blocked"), "the tool's name")
            window.answer(desk.driver.approval, key)
            if key == "Escape":
                desk.driver.confirm_refusal(window)
            desk.needs(window, None)
            go_on.set()
            desk.becomes(window, "idle")

    def test_a_turn_that_ends_in_an_error_is_failed_until_the_next_starts(self, desk):
        window = desk.start()
        desk.model.refusal = "No credit is left for sk-secret."
        desk.prompt(window, Say())
        detail = desk.needs(window, "failed")
        assert detail and "sk-secret" not in detail
        desk.becomes(window, "idle")
        desk.model.refusal = None
        desk.model.when("Try again.", Say(after=threading.Event()))
        desk.hears(desk.send(window, "Try again."))
        desk.becomes(window, "busy")
        desk.needs(window, None)

    def test_a_quiet_message_starts_no_turn_and_is_in_the_next_whoever_starts_it(self, desk):
        window = desk.start()
        ids = []
        for starter in ("user", "peer"):
            requests = len(desk.model.requests)
            ids.append(desk.send(window, AWKWARD, wake=False))
            if desk.driver.starts_session_for_mail:
                window.shows(ids[-1])
            time.sleep(2 * HOLD_SECONDS)
            assert len(desk.model.requests) == requests
            if starter == "user":
                desk.prompt(window, Say())
            else:
                ids.append(desk.send(window, "Now act."))
                desk.hears(ids[-1])
            if desk.driver.keeps_quiet:
                assert ids_in(desk.model.requests[requests]) == ids
                assert AWKWARD in envelope_in(desk.model.requests[requests], ids[0])
                desk.acknowledged(ids[-1])
            desk.becomes(window, "idle")
        assert catch_up(desk, window) == ids

    def test_a_quiet_message_during_a_turn_does_not_prolong_it(self, desk):
        window = desk.start()
        go_on = threading.Event()
        with running_command(desk, window, Say("All done.", after=go_on)):
            ids = [desk.send(window, "during the command", wake=False)]
            time.sleep(HOLD_SECONDS)
        requests = len(desk.model.requests)
        ids.append(desk.send(window, "during the answer", wake=False))
        time.sleep(HOLD_SECONDS)
        go_on.set()
        desk.becomes(window, "idle")
        time.sleep(HOLD_SECONDS)
        assert len(desk.model.requests) == requests
        assert catch_up(desk, window) == ids

    def test_its_edits_and_its_subagents_overlap_with_those_in_a_clone_unless_they_fail(self, desk, mesh):
        git(desk.root, "clone", repository(desk.project), clone := desk.root / "clone")
        window, driver = desk.start(), desk.driver
        written, edited, failed, delegated = (desk.project / f"{name}.txt" for name in ("a", "b", "c", "d"))
        rival = mesh.hub.agent(cwd=str(clone), features=["quiet"])
        rival.tell(t="edited", paths=[file.name for file in (written, edited, failed, delegated)])

        def overlaps(count):
            return {re.search(rf'{window.address} .*"(.\.txt)"', notice.body)[1] for notice in rival.expect(count)}

        edited.write_text("one\n")
        edits = [driver.edit(failed, "one", "two"), driver.read(edited), driver.edit(edited, "one", "two")]
        desk.prompt(window, *edits, driver.write(written, "one"))
        assert overlaps(2) == {written.name, edited.name}
        if delegation := driver.delegate("subagents-own-task"):
            desk.model.when("subagents-own-task", driver.write(delegated, "one"))
            desk.becomes(window, "idle")
            desk.prompt(window, delegation)
            assert overlaps(1) == {delegated.name}
        rival.close()
