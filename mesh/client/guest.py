"""Calls tools at the hub with a guest's token, and so with no daemon and no data folder. It is slow to import."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mesh.client import hub_http, trust
from mesh.client.config import ALLOW_HTTP
from mesh.client.daemon_client import naming_what_is_old, timeout_for
from mesh.client.enrolment import Enrolment
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid

_WORDS = trust.Words("TRANSIT_PIN", "TRANSIT_CA", "TRANSIT_ALLOW_HTTP=true")
_ANSWER_BYTES = 8 * limits.FRAME_BYTES  # An answer holds its result twice, once as escaped text.


class Guest:
    """The guest that the variables name."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        url, token, pin, ca = (environment.get(f"TRANSIT_{name}", "").strip() for name in ("URL", "TOKEN", "PIN", "CA"))
        allow_http = ALLOW_HTTP.parse(environment.get(ALLOW_HTTP.variable, ""), ALLOW_HTTP.variable)
        if not (token.isascii() and token.isprintable()):
            raise invalid("TRANSIT_TOKEN is no token; set it to what `transit agent add` printed.")
        self._headers = {"Authorization": f"Bearer {token}"}
        # The URL that a guest is given is that of the tools.
        url = trust.check_url(url.removesuffix("/mcp"), bool(pin or ca), allow_http, _WORDS)
        self._hub = trust.establish(url, pin, Path(ca).expanduser() if ca else None, _WORDS)

    def hub(self) -> Enrolment:
        return self._hub

    def call(self, tool: str, show: Callable[[Any], object] | None = None, /, **arguments: Any) -> dict[str, Any]:
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        options = {"json": request, "headers": self._headers, "timeout": timeout_for(tool, arguments)}
        with hub_http.request(self._hub, "POST", "/mcp", **options) as answer:
            try:
                outcome = hub_http.read_json(answer, _ANSWER_BYTES)["result"]
                result = outcome["structuredContent"]
            except (ValueError, KeyError, TypeError):
                raise hub_http.not_a_hub(self._hub.url, answer) from None
        if outcome.get("isError"):
            raise naming_what_is_old(
                TransitError.from_dict(result["error"]), f"have Transit upgraded at {self._hub.url}"
            )
        if show:
            show(result)
        return result
