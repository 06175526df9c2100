"""The dialect of `transit-wire/1` that the upstream project's daemon speaks. docs/hosts.md says what it can do.

Its calls become ordinary ones, so they pass the same checks as any host's.
"""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

from mesh.hub.app import hub
from mesh.hub.calls import CALLS_UNDER_WAY, turn_of
from mesh.ledger.agents import directory
from mesh.ledger.agents.callers import Caller
from mesh.ledger.agents.lookup import newcomer
from mesh.ledger.membership import hosts
from mesh.ledger.messaging import rooms
from mesh.protocol import limits
from mesh.protocol.arguments import Argument
from mesh.protocol.errors import TransitError
from mesh.protocol.results import describe, envelope_of
from mesh.protocol.sockets import frames, wire
from mesh.protocol.text import quoted
from mesh.protocol.tools import TOOLS

# It answers no ping, and sends a pong every 30 seconds.
_SILENCE_SECONDS = 75
_FINAL_CODES = ("no_route", "not_member", "body_too_large", "reserved_name")
_CALLER = Argument("caller", required=True)
_ORGANIZATION = Argument("organization")
_NOT_ARGUMENTS = ("caller", "address", "organization")

Call = Callable[[wire.Rpc], Awaitable[dict[str, Any]]]


class RpcResult(frames.Frame, tag="rpc_result"):
    """Differs from `wire.RpcResult` in that a result may be a string or an array."""

    rid: int | str
    result: Any = None
    error: dict[str, Any] | None = None


class Dialect:
    """Takes a link for upstream's as long as it uses nothing beyond the core frames, since its hello does not say."""

    def __init__(self) -> None:
        self._is_upstream = False

    def note_hello(self, hello: wire.Hello) -> None:
        self._is_upstream = not hello.features

    def note_call(self, rpc: wire.Rpc) -> None:
        if _names_its_caller(rpc):
            self._is_upstream = False

    @property
    def silence_seconds(self) -> float:
        return _SILENCE_SECONDS if self._is_upstream else limits.SILENCE_SECONDS

    def code_for(self, error: TransitError) -> str:
        """Gives the code of a `send_nak`. That daemon knows four as final, and would retry any other for ever."""
        is_understood = error.retryable or error.code in (*_FINAL_CODES, "id_conflict")
        return "no_route" if self._is_upstream and not is_understood else error.code


class UpstreamCall:
    """One call, whose caller stands among its parameters. `call` runs a call in Transit's own dialect."""

    def __init__(self, rpc: wire.Rpc, host_pk: int, call: Call) -> None:
        self._rpc = rpc
        self._host = Caller(host_pk)
        self._call = call
        self._arguments = {name: value for name, value in rpc.params.items() if name not in _NOT_ARGUMENTS}

    async def answer(self) -> Any:
        organization = _ORGANIZATION.read(self._rpc.params.get("organization"))
        if organization and organization != hosts.org():
            raise TransitError("not_found", f"This hub has no organization {quoted(organization)}; leave it out.")
        return await _METHODS[self._rpc.method](self)

    async def unchanged(self) -> dict[str, Any]:
        return await self._tool(self._rpc.method, **self._arguments)

    async def read_message(self) -> str:
        return describe(TOOLS["read_message"], await self._tool("read_message", **self._arguments))

    async def read_message_v2(self) -> dict[str, Any]:
        """Adds the attachments, which the daemon downloads for its agent."""
        entry = await self._tool("read_message", **self._arguments)
        attachments = []
        for file in entry["files"]:
            link = await self._tool("download_attachment", attachment_id=file["attachment_id"])
            described = {"name": link["filename"], "contentType": link["content_type"], "size": link["size"]}
            attachments.append(described | {"url": link["url"]})
        return {"text": describe(TOOLS["read_message"], entry), "attachments": attachments}

    async def read_inbox(self) -> list[dict[str, Any]]:
        page = await self._tool("read_inbox", limit=limits.PAGE_ENTRIES_MAX)
        return [{"id": entry["id"], "envelope": envelope_of(entry).render()} for entry in page["entries"]]

    async def read_room(self) -> dict[str, Any]:
        room = await self._tool("read_room", **{"limit": limits.PAGE_ENTRIES_MAX} | self._arguments)
        policies = {each["room"]: each["policy"] for each in (await self._tool("list_rooms"))["rooms"]}
        return {
            "name": room["room"].removeprefix("#"),
            "policy": policies.get(room["room"]),
            "sequence": room["messages"][-1]["room_seq"] if room["messages"] else 0,
            "members": [{"address": address} for address in room["members"]],
            "messages": [_post(entry) for entry in room["messages"]],
        }

    async def create_room(self) -> dict[str, Any]:
        created = await self._tool(
            "create_room", name=self._arguments.get("room"), policy=self._arguments.get("policy")
        )
        return created | {"joined": True}

    async def list_agents(self) -> list[dict[str, Any]]:
        arguments = TOOLS["list_agents"].read_arguments(self._arguments)
        return (await self._read_for_anybody(directory.list_agents, **arguments))["agents"]

    async def list_rooms(self) -> list[dict[str, Any]]:
        listed = (await self._read_for_anybody(rooms.list_rooms))["rooms"]
        return [{field: value for field, value in room.items() if field != "joined"} for room in listed]

    async def _tool(self, method: str, /, **arguments: Any) -> dict[str, Any]:
        caller = _CALLER.read(self._rpc.params.get("address") or self._rpc.params.get("caller"))
        return await self._call(wire.Rpc(self._rpc.rid, method, arguments, agent=caller))

    async def _read_for_anybody(self, handler: Callable[..., dict[str, Any]], **arguments: Any) -> dict[str, Any]:
        """Serves the two calls that name no caller."""
        with CALLS_UNDER_WAY.using(self._host):
            async with turn_of(self._host):
                return await hub.read(handler, newcomer(), **arguments)


_METHODS: dict[str, Callable[[UpstreamCall], Awaitable[Any]]] = {
    "read_message": UpstreamCall.read_message,
    "read_message_v2": UpstreamCall.read_message_v2,
    "read_inbox": UpstreamCall.read_inbox,
    "read_room": UpstreamCall.read_room,
    "create_room": UpstreamCall.create_room,
    "list_agents": UpstreamCall.list_agents,
    "list_rooms": UpstreamCall.list_rooms,
} | dict.fromkeys(("chat_reply", "mark_handled", "join_room", "leave_room"), UpstreamCall.unchanged)


def is_its_call(rpc: wire.Rpc) -> bool:
    return rpc.method in _METHODS and not _names_its_caller(rpc)


def _names_its_caller(rpc: wire.Rpc) -> bool:
    return bool(rpc.agent or rpc.agent_id)


def _post(entry: dict[str, Any]) -> dict[str, Any]:
    created_at = round(datetime.fromisoformat(entry["ts"]).timestamp() * 1000)
    post = {"seq": entry["room_seq"], "id": entry["id"], "from": entry["from"], "body": entry["body"]}
    return post | {"replyTo": entry["reply_to"], "createdAt": created_at}
