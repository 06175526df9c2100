"""Checks the arguments with which an agent is started."""

import re

from mesh.protocol.errors import invalid
from mesh.protocol.text import quoted

FEATURE = "spawning"

# These are the characters and shapes that git refuses in a branch's name, or reads as something else.
_NO_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[./]$|^(@|HEAD|)$")


def parse_model(typed: str) -> str:
    model = typed.strip()
    if not model or model.startswith("-") or not model.isprintable():
        raise invalid(f"{quoted(typed)} is not a model; give its name as the harness's --model takes it.")
    return model


def parse_branch(typed: str) -> str:
    branch = typed.strip()
    if _NO_BRANCH.search(branch):
        raise invalid(f"{quoted(typed)} is not a branch's name; give one such as fix-parser.")
    return branch
