"""The walk of docs/teams.md. With `-s`, it prints what its user sees."""

import contextlib
import re
import shlex
import threading

import psutil
import pytest

from tests.adapters.connectors.fakes.telegram import FakeTelegram
from tests.harnesses.desk import Desk
from tests.harnesses.drivers.claude import Claude
from tests.harnesses.drivers.codex import Codex
from tests.harnesses.drivers.plugins import Pi
from tests.harnesses.model import Say
from tests.harnesses.terminal import until
from tests.harnesses.workshop import Workshop
from tests.release.conftest import InstalledMesh
from tests.release.wheels import NEW
from tests.support.oauth import signed_in


def typed(machine, line):
    done = machine.run(*shlex.split(line))
    print(f"$ transit {line}\n{(done.stdout + done.stderr).decode()}")
    assert done.returncode == 0
    return done.stdout.decode()


def last(attribute):
    """Gives a function that takes this attribute from the newest envelope that has it, as a model does."""
    return lambda request: re.findall(rf'<transit [^>]*\b{attribute}="((?:tx|att)_[0-9a-f]{{12}})"', request.text)[-1]


def post_with(telegram, words):
    post = until(lambda: [post for post in telegram.posts if words in post.text], f"the post {words}")[0]
    print(f"Telegram: {post.text}\n")
    return post


@pytest.mark.needs("claude", "pi", "codex")
def test_a_lead_and_two_workers_on_two_hosts(stack):
    mesh = stack.enter_context(InstalledMesh(NEW, TRANSIT_STALL_SECONDS="5"))
    hub, observer = mesh.hub, mesh.hub.bare_agent("observer")
    shop = stack.enter_context(contextlib.closing(Workshop((Pi, Codex), mesh.host("box"), observer)))
    pi, codex = shop.drivers
    desk = stack.enter_context(contextlib.closing(Desk(Claude, hub, observer)))
    desk.transit("install", "claude")
    lead = desk.start(TRANSIT_AGENT_NAME="lead")

    where = f"--host box --folder {shop.project} --as-operator"
    typed(hub, f"spawn pi coder --worktree parser --model mock/m {where}")
    typed(hub, f"spawn codex tester --worktree tests {where}")
    until(lambda: shop.live() == {"coder@box": "idle", "tester@box": "idle"}, "the workers")
    assert "parser" in typed(hub, "who")
    telegram = stack.enter_context(FakeTelegram())
    settings = " ".join(
        f"--set {key}={value}" for key, value in (telegram.settings | telegram.operator_settings).items()
    )
    typed(hub, f"integration add telegram phone --target lead {settings}")

    def hand_out(to, words, **more):
        result = desk.call(lead, "send_message", to=to, message=words, expect_reply_seconds=1800, **more)
        print(f"send_message: {result}\n")
        return re.search("tx_[0-9a-f]{12}", result)[0]

    def lead_hears(words):
        envelope = re.search(rf"<transit [^>]*{words}.*?</transit>", desk.hears(words).text, re.DOTALL)[0]
        print(f"{envelope}\n")
        desk.becomes(lead, "idle")
        return envelope

    (desk.project / "plan.md").write_text("Dates are ISO 8601.")
    save = pi.tool("save_attachment", attachment_id=last("attachments"))
    answer = pi.tool("send_message", to="lead", message="Fixed on the branch parser.", reply_to=last("id"))
    shop.model.when("Fix the date parser.", save, answer)
    fixed = hand_out("coder", "Fix the date parser. The plan is attached.", files=["plan.md"])
    assert "Fixed on the branch parser." in lead_hears(f'reply_to="{fixed}"')
    [saved] = shop.project.glob(".transit-worktrees/parser/.transit-files/*-plan.md")
    assert saved.read_text() == "Dates are ISO 8601."

    shop.model.when("Run the tests.", codex.tool("accept_contact_request", request_id="none"))
    hand_out("tester", "Run the tests.")
    lead_hears('reason="blocked"')
    post_with(telegram, "tester@box")
    assert "blocked" in typed(hub, "who")
    assert codex.approval in typed(hub, "screen tester")

    shop.model.when("Now the time zones.", Say(after=threading.Event()))
    hand_out("coder", "Now the time zones.")
    shop.hears("Now the time zones.")
    for process in shop.terminal.processes():
        with contextlib.suppress(psutil.Error):
            if process.name() == "pi":
                process.kill()
    lead_hears('reason="offline"')
    assert all(reason in (listed := typed(hub, "request list")) for reason in ("blocked", "offline")), listed

    asked = hand_out("operator@transit", "The coder has died. Shall I start another?")
    telegram.command("Yes, go on.", answering=post_with(telegram, "Shall I start another?"))
    assert "Yes, go on." in lead_hears(f'reply_to="{asked}"')
    typed(hub, f"spawn pi coder --worktree parser --resume {where}")
    shop.model.when("Carry on.", pi.tool("list_requests"))
    typed(hub, "send coder 'Carry on.' --as-operator")
    assert "Fix the date parser." in shop.hears("Carry on.").text

    assert "Fixed on the branch parser." in typed(hub, f"tail --no-follow --thread {fixed}")
    assert "Yes, go on." in typed(hub, "tail --no-follow --since 1h")
    browser = signed_in(mesh)
    assert "tester@box" in browser.get("/admin/").text
    assert "Run the tests." in browser.get("/admin/mesh/request/?show=stalled").text
    assert "Fixed on the branch parser." in browser.get("/admin/mesh/request/?show=answered").text
    for worker in ("coder", "tester"):
        typed(hub, f"stop {worker} --as-operator")
    assert "Traceback" not in mesh.logs()
