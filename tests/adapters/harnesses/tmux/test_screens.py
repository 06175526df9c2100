"""screens.json has the lowest rows of the pinned harnesses, as `tmux capture-pane -e` gave them."""

import json
from pathlib import Path

import pytest

from adapters.harnesses import HARNESSES
from adapters.harnesses.prompts import sight_on
from mesh.protocol.adapters.line import LINE, Sight

SCREENS = json.loads(Path(__file__).with_name("screens.json").read_text())
SIGHTS = {
    "fresh": Sight.EMPTY_PROMPT,
    "idle": Sight.EMPTY_PROMPT,
    "busy": Sight.WORKING,
    "command": Sight.WORKING,
    "draft": Sight.DRAFT,
    "dialog": Sight.DIALOG,
}
RULE = "─" * 30


def look(name, rows_down=0):
    screen = SCREENS[name]
    return sight_on("\n".join(screen["rows"]), screen["cursor_row"] + rows_down, name.split()[0])


@pytest.mark.parametrize("name", SCREENS)
def test_only_an_idle_harness_shows_an_empty_prompt(name):
    state = name.split()[1]
    assert look(name) in ([SIGHTS[state]] if state in SIGHTS else [Sight.DRAFT, Sight.NO_PROMPT])


def test_every_harness_that_is_typed_to_has_its_screens_here():
    typed_to = {spec.name for spec in HARNESSES.values() if spec.prompt.working}
    assert {f"{name} {state}" for name in typed_to for state in ("idle", "busy", "draft")} <= SCREENS.keys()


@pytest.mark.parametrize("name", [name for name in SCREENS if name.endswith(" idle")])
def test_a_prompt_that_the_cursor_has_left_is_none(name):
    assert look(name, rows_down=4) == Sight.NO_PROMPT


def test_the_line_is_recognised_wherever_it_is_wrapped():
    screen = f"╭{RULE}╮\n│ > {LINE[:40]} │\n│   {LINE[40:]} │\n╰{RULE}╯"
    assert sight_on(screen, 2, "kimi") == Sight.LINE_IN_PROMPT
    assert sight_on(screen.replace("mark_handled.", "mark_handled. ok"), 2, "kimi") == Sight.DRAFT


@pytest.mark.parametrize(
    ("harness", "screen"),
    [
        ("kimi", f"{RULE}\n Choose a model\n > \n   m\n{RULE}"),
        ("gemini", f"╭{RULE}╮\n│ What shall I do? │\n│ >   │\n╰{RULE}╯"),
        ("codex", "Question\n\n› \x1b[2mType your answer\x1b[0m"),
        ("amp", f"\n╭{RULE}╮\n│ > │\n╰{RULE}╯"),
    ],
)
def test_an_empty_field_in_a_dialog_or_of_a_harness_whose_turns_are_unknown_is_no_prompt(harness, screen):
    assert sight_on(screen, 2, harness) == Sight.NO_PROMPT


def test_the_line_answers_no_dialog_and_names_no_file_or_command():
    assert LINE.isascii() and LINE.isprintable() and not set(LINE.lower()) & set("0123456789y@/!#$'")
