import re

import pytest

from tests.harnesses.drivers.claude import Claude
from tests.harnesses.drivers.plugins import Pi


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


def heard(request):
    return re.findall(r'<transit from="([^"]+)" id="tx_[0-9a-f]{12}".*>\n(.*)\n', request.text)
