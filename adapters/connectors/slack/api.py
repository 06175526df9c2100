"""Slack's Web API."""

from typing import Any

from msgspec import Struct

from adapters.connectors import network, payloads
from mesh.protocol.adapters.connectors import Outcome, ServiceError

_PASSING = ("ratelimited", "rate_limited", "service_unavailable", "team_added_to_org", "org_login_required")
_MAY_HAVE_WORKED = ("internal_error", "fatal_error", "request_timeout")
_NEW_TOKEN = "copy the token again from the app's settings"
_ADVICE = {
    "invalid_auth": _NEW_TOKEN,
    "not_authed": _NEW_TOKEN,
    "token_revoked": "install the app again, and set its new token",
    "account_inactive": "install the app again, and set its new token",
    "not_allowed_token_type": "bot_token starts with xoxb-, and app_token with xapp-",
    "missing_scope": "give the app the scopes of Transit's manifest, and install it again",
    "channel_not_found": "check the channel's id, and invite the bot to it",
    "not_in_channel": "invite the bot to the channel",
}


class _Status(Struct):
    ok: bool
    error: str = ""


async def call(api_url: str, token: str, method: str, *, writes: bool = False, **request: Any) -> network.Answer:
    headers = {"Authorization": f"Bearer {token}"}
    if "json" in request:
        headers["Content-Type"] = "application/json; charset=utf-8"
    answer = await network.call("Slack", "POST", f"{api_url}/{method}", writes=writes, headers=headers, **request)
    if not answer.ok:
        status = payloads.read(answer.body, _Status)
        raise answer.error(status.error if status else "")
    if not (status := answer.read(_Status)).ok:
        raise _failure(answer, method, status.error)
    return answer


def lacks_scope(answer: network.Answer, scope: str) -> bool:
    """Says whether the answer lists the token's scopes, and not this one."""
    scopes = answer.headers.get("x-oauth-scopes")
    return scopes is not None and scope not in scopes.replace(" ", "").split(",")


def _failure(answer: network.Answer, method: str, code: str) -> ServiceError:
    if code in _MAY_HAVE_WORKED:
        outcome = Outcome.UNKNOWN if answer.writes else Outcome.RETRY
    else:
        outcome = Outcome.RETRY if code in _PASSING else Outcome.REFUSED
    advice = f"; {_ADVICE[code]}" if code in _ADVICE else ""
    return ServiceError(outcome, f"Slack answered {method} with {code}{advice}.", wait=answer.error().wait)
