import re

import pytest

from tests.harnesses.drivers.claude import Claude
from tests.harnesses.drivers.codex import Codex
from tests.harnesses.drivers.plugins import Omp, OpenCode, Pi
from tests.harnesses.model import Say
from tests.harnesses.terminal import until
from tests.support.repositories import git, repository


@pytest.mark.needs("claude", "pi")
def test_claude_code_and_pi_on_different_daemons_hold_a_conversation(make_desk, mesh):
    here, there = make_desk(Claude), make_desk(Pi, on=mesh.hub)
    claude, pi = here.start(), there.start()
    assert (claude.address.partition("@")[2], pi.address.partition("@")[2]) == ("beta", "alpha")
    question, answer, follow_up, last = "Which port?", "8080, says the config.", "And which host?", "Loopback only."

    there.model.when(question, there.driver.tool("send_message", to=claude.address, message=answer))
    here.model.when(answer, here.driver.tool("send_message", to=pi.address, message=follow_up))
    there.model.when(follow_up, there.driver.tool("send_message", to=claude.address, message=last))
    here.prompt(claude, here.driver.tool("send_message", to=pi.address, message=question))

    assert heard(here.hears(last)) == [(pi.address, answer), (pi.address, last)]
    assert heard(there.hears(follow_up)) == [(claude.address, question), (claude.address, follow_up)]


@pytest.mark.parametrize(
    "drivers",
    [
        pytest.param(pair, marks=pytest.mark.needs(*(driver.pin for driver in pair)), id=f"{pair[0].pin}-{pair[1].pin}")
        for pair in [(Claude, Pi), (Pi, Codex), (Codex, OpenCode), (OpenCode, Omp), (Omp, Claude)]
    ],
)
def test_a_file_crosses_from_one_harness_to_another_with_no_prompt(make_desk, mesh, drivers):
    here, there = make_desk(drivers[0]), make_desk(drivers[1], on=mesh.hub)
    sender, recipient = here.start(), there.start()
    (here.project / "build.log").write_bytes(log := b"\0\xffline\n" * 10_000)
    here.call(sender, "send_message", to=recipient.address, message="The log.", files=["build.log"])
    [attachment] = re.findall(r'attachments="(att_\w+)"', there.hears("\nThe log.\n").text)
    there.becomes(recipient, "idle")
    result = there.call(recipient, "save_attachment", attachment_id=attachment)
    [saved] = there.project.glob(".transit-files/*build.log*")
    assert saved.name in result and saved.read_bytes() == log


@pytest.mark.needs("claude", "pi")
def test_a_file_crosses_from_claude_code_to_pi_with_no_prompt(make_desk, mesh):
    here, there = make_desk(Claude), make_desk(Pi, on=mesh.hub)
    claude, pi = here.start(), there.start()
    (here.project / "run.log").write_text("green")
    here.call(claude, "send_message", to=pi.address, message="Here is the log.", files=["run.log"])
    [id] = re.findall(r'attachments="(att_\w+)"', there.hears("Here is the log.").text)
    there.call(pi, "save_attachment", attachment_id=id)
    assert (there.project / ".transit-files" / f"{id}-run.log").read_text() == "green"


@pytest.mark.needs("claude", "pi")
def test_two_that_edit_one_file_on_two_hosts_are_both_told(make_desk, mesh):
    here, there = make_desk(Claude), make_desk(Pi, on=mesh.hub)
    git(repository(here.project), "worktree", "add", there.project, "-b", "feature")
    windows = {desk: desk.start() for desk in (here, there)}
    for desk, window in windows.items():
        script = desk.prompt(window, desk.driver.write(desk.project / "app.py", "pass"))
        until(lambda script=script: script.results, "the edit")
    for desk, other, branch in ((there, here, "main"), (here, there, "feature")):
        notice = f'{windows[other].address} (on the branch "{branch}") have both edited "app.py"'

        def is_told_in_its_next_turn(desk=desk, notice=notice):
            desk.becomes(windows[desk], "idle")
            desk.prompt(windows[desk], Say())
            return desk.model.latest(notice)

        until(is_told_in_its_next_turn, "the notice")


def heard(request):
    return re.findall(r'<transit from="([^"]+)" id="tx_[0-9a-f]{12}".*>\n(.*)\n', request.text)
