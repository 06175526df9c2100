"""Reads a harness's prompt from its pane's screen, for Herdr and for tmux.

The prompt is the lowest thing on the screen that has the shape of one. Faint text in it is the harness's suggestion.
"""

import re
from itertools import count, takewhile
from typing import NamedTuple

from adapters.harnesses import HARNESSES
from mesh.protocol.adapters.harnesses import PromptShape
from mesh.protocol.adapters.line import LINE, Sight

_ESCAPE = re.compile(r"\x1b\[([0-9;:]*)m|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|(.)", re.DOTALL)
_EDGE = re.compile(r"\s*(?:[╭╰┌└]─|[─━▀▄]{3})")
_SIDES = "│┃ \t\r\xa0\u200b"
_MARKS = ">\u276f\u203a→»"
_FOOTER_LINES = 4
_STATUS_LINES = 16  # The sign of a running turn is among this many of the lowest lines.
_CHOSEN_OPTION = re.compile(rf"[{_SIDES}]*[{_MARKS}▶●] \d\. ")
# Suggestions that are grey instead of faint. A colour proves nothing, since a theme may draw typing in any.
_SUGGESTION = re.compile(
    r'Try "[^"]*"|Ask anything(…|\.\.\.)( "[^"]*")?|Type your message( or @path/to/file)?'
    r"|Plan, search, build anything|Add a follow-up"
)


class _Line(NamedTuple):
    shown: str
    typed: str  # with spaces in place of what is faint
    row: int


class _Prompt(NamedTuple):
    lines: list[_Line]
    first_row: int
    last_row: int
    is_sure: bool = True  # It cannot be a dialog's field for a search or an answer.


def draft_on(screen: str, harness: str) -> str:
    """The unsent text, on one line. Empty also where no prompt can be made out."""
    shape = _shape_of(harness)
    prompt = _lowest_prompt(_read(screen), shape)
    return _text_in(prompt, shape) if prompt else ""


def sight_on(screen: str, cursor_row: int, harness: str) -> Sight:
    """Says what the screen shows. Unlike `draft_on` it takes nothing for a prompt that it is not sure of."""
    shape = _shape_of(harness)
    lines = _read(screen)
    prompt = _lowest_prompt(lines, shape)
    has_cursor = prompt and prompt.is_sure and prompt.first_row <= cursor_row <= prompt.last_row
    text = _text_in(prompt, shape) if prompt and has_cursor else None
    lowest = [line.shown for line in lines[-_STATUS_LINES:]]
    is_free = text is not None and (not text or is_the_line(text))
    if not is_free and any(map(_CHOSEN_OPTION.match, lowest)):
        return Sight.DIALOG
    if shape.working and any(re.search(shape.working, line) for line in lowest):
        return Sight.WORKING
    if text is None or not shape.working:
        return Sight.NO_PROMPT
    if not is_free:
        return Sight.DRAFT
    return Sight.LINE_IN_PROMPT if text else Sight.EMPTY_PROMPT


def is_the_line(draft: str) -> bool:
    """The harness may have wrapped it anywhere."""
    return draft.replace(" ", "") == LINE.replace(" ", "")


def _shape_of(harness: str) -> PromptShape:
    return HARNESSES[harness].prompt if harness in HARNESSES else PromptShape()


def _lowest_prompt(lines: list[_Line], shape: PromptShape) -> _Prompt | None:
    prompts = (_prompt_at(lines, index, _MARKS + shape.more_marks, shape) for index in reversed(range(len(lines))))
    return next(filter(None, prompts), None)


def _text_in(prompt: _Prompt, shape: PromptShape) -> str:
    text = " ".join(" ".join(line.typed.strip(_SIDES) for line in prompt.lines).split())
    # The mark of a shell mode stays, because what is typed must never be run as a command.
    if prompt.lines and _is_marked(prompt.lines[0], _MARKS + shape.more_marks.replace("!", "")):
        text = text.removeprefix(prompt.lines[0].shown.strip(_SIDES)[0]).strip(_SIDES)
    return "" if _SUGGESTION.fullmatch(text) else text


def _prompt_at(lines: list[_Line], index: int, marks: str, shape: PromptShape) -> _Prompt | None:
    line = lines[index]
    if line.shown.lstrip().startswith("╹"):
        # OpenCode's last line there names the model, or else its shell mode.
        beside = _beside_a_bar(lines[:index])
        is_shell = beside and beside[-1].shown.strip(_SIDES) == "Shell"
        return _Prompt(beside if is_shell else beside[:-1], line.row - len(beside), line.row)
    if shape.opening and line.shown.startswith(shape.opening):
        own = [line._replace(typed=line.typed.strip("╰─╯ ")), *_beside_a_bar(lines[:index]), *_wrapped(lines, index)]
        return _Prompt(own, line.row, max(each.row for each in own))
    if _EDGE.match(line.shown):
        return _in_a_frame(lines, index, marks, shape)
    if _is_marked(line, marks):
        own = [line, *_wrapped(lines, index)] if shape.wraps_unframed else [line]
        return _Prompt(own, line.row, own[-1].row, is_sure=shape.wraps_unframed and line.shown.lstrip()[0] in marks)
    return None


def _in_a_frame(lines: list[_Line], bottom: int, marks: str, shape: PromptShape) -> _Prompt | None:
    top = next((index for index in reversed(range(bottom)) if _EDGE.match(lines[index].shown)), None)
    if top is None:
        return None
    inside = lines[top + 1 : bottom]
    marked = [_is_marked(line, marks) for line in inside]
    is_lowest = len(lines) - bottom <= _FOOTER_LINES and not any(marked)
    if marked[:1] == [True] or is_lowest or shape.is_any_frame:
        return _Prompt(inside, lines[top].row + 1, lines[bottom].row - 1)
    return None


def _beside_a_bar(above: list[_Line]) -> list[_Line]:
    start = len(above)
    while start and above[start - 1].shown.lstrip()[0] in "│┃":
        start -= 1
    return above[start:]


def _wrapped(lines: list[_Line], index: int) -> list[_Line]:
    """The further lines of a prompt that has no lower edge."""
    return list(takewhile(lambda line: line.shown.startswith("   "), lines[index + 1 :]))


def _is_marked(line: _Line, marks: str) -> bool:
    text = line.shown.strip(_SIDES)
    return bool(text) and text[0] in marks and not text[1:2].strip(_SIDES)


def _read(screen: str) -> list[_Line]:
    """Gives the lines that are not blank."""
    shown: list[str] = []
    typed: list[str] = []
    faint = inverse = after_cursor = False
    for token in _ESCAPE.finditer(screen):
        style, character = token.groups()
        if style is not None:
            faint, inverse = _restyle(style, faint, inverse)
        elif character is not None:
            if faint and after_cursor and typed[-1] != "\n":
                typed[-1] = " "  # the cursor stands on a suggestion's first letter
            shown.append(character)
            typed.append(" " if faint and character != "\n" else character)
            after_cursor = inverse
    lines = map(_Line, "".join(shown).split("\n"), "".join(typed).split("\n"), count())
    return [line for line in lines if line.shown.strip()]


def _restyle(style: str, faint: bool, inverse: bool) -> tuple[bool, bool]:
    without_colours = re.sub(r"\b[345]8;(?:5;\d+|2;\d+;\d+;\d+)", "39", style)
    for code in without_colours.split(";"):
        if code in ("", "0"):
            faint = inverse = False
        faint = code == "2" or (faint and code != "22")
        inverse = code == "7" or (inverse and code != "27")
    return faint, inverse
