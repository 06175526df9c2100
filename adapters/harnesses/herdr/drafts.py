"""Tells from a pane's screen whether somebody has typed into its prompt. Herdr would send that along.

The prompt is the lowest thing on the screen that has the shape of one. Faint text in it is the harness's suggestion.
"""

import re
from itertools import takewhile
from typing import NamedTuple

from adapters.harnesses import HARNESSES
from mesh.protocol.adapters.harnesses import PromptShape

_ESCAPE = re.compile(r"\x1b\[([0-9;:]*)m|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|(.)", re.DOTALL)
_EDGE = re.compile(r"\s*(?:[╭╰┌└]─|[─━▀▄]{3})")
_SIDES = "│┃ \t\r\xa0\u200b"
_MARKS = ">\u276f\u203a→»"
_FOOTER_LINES = 4
# Suggestions that are grey instead of faint. A colour proves nothing, since a theme may draw typing in any.
_SUGGESTION = re.compile(
    r'Try "[^"]*"|Ask anything(…|\.\.\.)( "[^"]*")?|Type your message( or @path/to/file)?'
    r"|Plan, search, build anything|Add a follow-up"
)


class _Line(NamedTuple):
    shown: str
    typed: str  # with spaces in place of what is faint


def draft_on(screen: str, harness: str) -> str:
    """The unsent text, on one line. Empty also where no prompt can be made out."""
    lines = [line for line in _read(screen) if line.shown.strip()]
    shape = HARNESSES[harness].prompt if harness in HARNESSES else PromptShape()
    marks = _MARKS + shape.more_marks
    for bottom in reversed(range(len(lines))):
        if (prompt := _prompt_at(lines, bottom, marks, shape)) is not None:
            text = " ".join(" ".join(line.typed.strip(_SIDES) for line in prompt).split())
            # The mark of a shell mode stays, because an envelope must never be run as a command.
            if prompt and _is_marked(prompt[0], marks.replace("!", "")):
                text = text.removeprefix(prompt[0].shown.strip(_SIDES)[0]).strip(_SIDES)
            return "" if _SUGGESTION.fullmatch(text) else text
    return ""


def _prompt_at(lines: list[_Line], index: int, marks: str, shape: PromptShape) -> list[_Line] | None:
    line = lines[index]
    if line.shown.lstrip().startswith("╹"):
        # OpenCode's last line there names the model, or else its shell mode.
        prompt = _beside_a_bar(lines[:index])
        return prompt if prompt and prompt[-1].shown.strip(_SIDES) == "Shell" else prompt[:-1]
    if shape.opening and line.shown.startswith(shape.opening):
        return [_Line(line.shown, line.typed.strip("╰─╯ ")), *_beside_a_bar(lines[:index]), *_wrapped(lines, index)]
    if _EDGE.match(line.shown):
        return _in_a_frame(lines, index, marks, shape)
    if _is_marked(line, marks):
        return [line, *_wrapped(lines, index)] if shape.wraps_unframed else [line]
    return None


def _in_a_frame(lines: list[_Line], bottom: int, marks: str, shape: PromptShape) -> list[_Line] | None:
    top = next((index for index in reversed(range(bottom)) if _EDGE.match(lines[index].shown)), None)
    if top is None:
        return None
    inside = lines[top + 1 : bottom]
    marked = [_is_marked(line, marks) for line in inside]
    is_lowest = len(lines) - bottom <= _FOOTER_LINES and not any(marked)
    return inside if marked[:1] == [True] or is_lowest or shape.is_any_frame else None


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
    return list(map(_Line, "".join(shown).split("\n"), "".join(typed).split("\n")))


def _restyle(style: str, faint: bool, inverse: bool) -> tuple[bool, bool]:
    without_colours = re.sub(r"\b[345]8;(?:5;\d+|2;\d+;\d+;\d+)", "39", style)
    for code in without_colours.split(";"):
        if code in ("", "0"):
            faint = inverse = False
        faint = code == "2" or (faint and code != "22")
        inverse = code == "7" or (inverse and code != "27")
    return faint, inverse
