"""What an operator host may ask of the hub besides the tools."""

from collections.abc import Awaitable, Callable
from typing import Any

from mesh.hub.hub import hub
from mesh.ledger import sign_in


async def _admin(params: dict[str, Any]) -> dict[str, Any]:
    return await hub.write(sign_in.make_link)


OPERATOR_METHODS: dict[str, Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]] = {"admin": _admin}
