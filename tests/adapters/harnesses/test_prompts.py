import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.harnesses.prompts import draft_on

RULE = "─" * 30
HISTORY = f"> an earlier prompt\nAn answer:\n{RULE}\n> a quotation\n* a bullet\nDone.\n\n"
PROMPTS = {
    "a mark between rules": ("claude", f"{RULE}\n❯\xa0{{}}\n{RULE}\n  manual mode"),
    "a mark alone": ("codex", "\x1b[1m›\x1b[0m {}\n\n  ? for shortcuts"),
    "a box": ("droid", f"╭{RULE}╮\n│ > {{}}    │\n╰{RULE}╯\n ? for help"),
    "a box without a mark": ("amp", f"╭{RULE}╮\n│ {{}}   │\n│    │\n╰{RULE}╯"),
    "half blocks": ("gemini", "▄▄▄▄▄▄\n * {}\n▀▀▀▀▀▀\n workspace"),
    "a shaded line": ("gemini", f"{RULE}\n Shift+Tab to accept edits\n\n > {{}}\n\n workspace\n /project"),
    "rules alone": ("pi", f"{RULE}\n{{}}\x1b[7m \x1b[0m\n{RULE}\n/project\n0%"),
    "a corner": ("omp", " π > m > project\n╰─ {}"),
    "a bar": ("opencode", "  ┃\n  ┃  {}\n  ┃\n  ┃  Build · m\n  ╹▀▀▀▀▀▀\n  ctrl+p commands"),
}


@pytest.mark.parametrize("shape", PROMPTS)
@pytest.mark.parametrize(
    ("text", "is_draft"),
    [
        ("", False),
        ("\x1b[2mrun the tests\x1b[0m", False),
        ("\x1b[7mr\x1b[0;2mun the tests\x1b[22m", False),
        ("\x1b[38;5;248mType your message or @path/to/file\x1b[39m", False),
        ("drop the old table", True),
        ("\x1b[7mx\x1b[0m", True),
        ("\x1b[38;2;2;2;2m\x1b[48;5;2mcoloured\x1b[0m", True),
        ("dr\x1b[2mop the old table\x1b[0m", True),
        ("Type your message here, it said", True),
    ],
)
def test_typing_is_a_draft_and_a_suggestion_is_not(shape, text, is_draft):
    harness, prompt = PROMPTS[shape]
    screen = HISTORY + prompt.format(text) + "\n\n"
    assert draft_on(screen, harness) == draft_on(screen.replace("\n", "\r\n"), harness)
    assert bool(draft_on(screen, harness)) == is_draft


@pytest.mark.parametrize("shape", ["a mark between rules", "a shaded line", "rules alone", "a corner"])
def test_a_draft_may_start_on_its_second_line(shape):
    harness, prompt = PROMPTS[shape]
    assert draft_on(HISTORY + prompt.format("\n   second line"), harness)


@pytest.mark.parametrize(
    ("harness", "screen"),
    [
        ("claude", f"{RULE}\n! \n{RULE}\n  shell mode"),
        ("gemini", " ! \x1b[2mType your shell command\x1b[0m\n workspace"),
        ("opencode", "  ┃\n  ┃\n  ┃  Shell\n  ╹▀▀▀▀▀▀"),
    ],
)
def test_nothing_is_typed_into_a_shell_mode(harness, screen):
    assert draft_on(screen, harness)


@pytest.mark.parametrize("screen", ["", "Ready.\n", f"{RULE}\nReady."])
def test_a_screen_without_a_prompt_holds_nothing_up(screen):
    assert not draft_on(screen, "amp")


@given(
    st.lists(st.sampled_from([*"\n\x1b[]m2;7 >│┃╹x", RULE, "╰─ ", "\x1b[7m"]), max_size=12), st.sampled_from([*PROMPTS])
)
def test_no_output_above_the_prompt_hides_a_draft(noise, shape):
    harness, prompt = PROMPTS[shape]
    assert draft_on("".join(noise) + "\x07\x1b[0m\n.\n" + prompt.format("drop it"), harness)
