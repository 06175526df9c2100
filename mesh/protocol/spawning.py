"""What the hub may ask of a daemon: to start an agent, to stop one, or to show its window."""

import re

from msgspec import Struct

from mesh.protocol.errors import invalid
from mesh.protocol.text import quoted

FEATURE = "spawning"

# These are the characters and shapes that git refuses in a branch's name, or reads as something else.
_NO_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[./]$|^(@|HEAD|)$")


class HostCall(Struct, tag_field="method", kw_only=True):
    id: str = ""
    caller: str = ""  # The hub vouches for this address.
    caller_ids: list[str] = []  # The caller's id comes first, and then those of the agents that it has absorbed.


class StartCall(HostCall, tag="start"):
    name: str
    harness: str
    folder: str
    worktree: str | None = None
    model: str | None = None
    resume: bool = False


class StopCall(HostCall, tag="stop"):
    agent_id: str


class ScreenCall(HostCall, tag="screen"):
    agent_id: str


AnyCall = StartCall | StopCall | ScreenCall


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
