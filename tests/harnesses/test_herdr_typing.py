"""The Herdr fallback on the harnesses' real screens. The fake Herdr reads from tmux, and types the way Herdr does."""

import asyncio
import re
import time
from contextlib import closing

import pytest

from adapters.harnesses.herdr.fallback import Herdr
from mesh.protocol.adapters.fallback import NotInjected
from tests.adapters.harnesses.herdr.fake import Agent, FakeHerdr
from tests.harnesses.desk import Desk
from tests.harnesses.drivers.claude import Claude
from tests.harnesses.drivers.codex import LoneCodex
from tests.harnesses.drivers.plugins import Omp, OpenCode, Pi
from tests.harnesses.model import Say
from tests.harnesses.terminal import until

ENVELOPE = '<transit from="a@b" id="tx_0123456789ab">\nSee:\n\n    if a < b && c: 🚀\n</transit>'
_ENTER_DELAY_SECONDS = 0.5


class InTmux(Agent):
    def __init__(self, kind, window):
        super().__init__(kind)
        self.window, self.tmux = window, window.terminal.tmux

    def screen(self, ansi):
        return self.tmux("capture-pane", "-p", *(["-e"] if ansi else []), "-t", self.window.pane)

    def submit(self, text):
        self.tmux("set-buffer", text)
        self.tmux("paste-buffer", "-p", "-r", "-t", self.window.pane)
        # Herdr does not wait for this, and a slow harness then takes its Enter for part of the paste.
        until(lambda: re.search(r"</transit>|\[[Pp]aste", self.window.screen()), "the paste")
        time.sleep(_ENTER_DELAY_SECONDS)
        self.window.press("Enter")


@pytest.mark.parametrize(
    "driver",
    [
        pytest.param(each, marks=pytest.mark.needs(each.pin), id=each.pin)
        for each in (Claude, LoneCodex, Pi, Omp, OpenCode)
    ],
)
def test_a_draft_holds_the_envelope_and_an_empty_prompt_takes_it_whole(driver):
    with closing(Desk(driver, None, None)) as desk, closing(FakeHerdr(desk.root / "herdr.sock")) as server:
        window, herdr = desk.launch(), Herdr(server.path)
        server.agents.append(InTmux(desk.pin.harness, window))
        [pane] = asyncio.run(herdr.panes())

        def hold():
            try:
                asyncio.run(herdr.check_ready(pane))
            except NotInjected as refusal:
                return refusal.code

        until(lambda: not hold(), "a fresh prompt to count as empty")
        desk.prompt(window, Say("Here:\n\n> a quotation\n\n---\n\nAll done."))
        window.shows("All done.")
        window.type(draft := "drop the old table")
        assert hold() == "draft_busy"
        window.press(*["BSpace"] * len(draft))
        until(lambda: not hold(), "the erased prompt to count as empty")

        asyncio.run(herdr.inject(pane, ENVELOPE))
        assert draft not in desk.hears(ENVELOPE).text
        until(lambda: asyncio.run(herdr.shows(pane, "tx_0123456789ab")), "the id on the screen")
