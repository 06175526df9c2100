"""What the hub may ask of a daemon: to start an agent, to stop one, or to show its window."""

from msgspec import Struct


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
