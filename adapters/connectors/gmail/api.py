"""The Gmail API, behind an OAuth refresh token."""

import time
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from adapters.connectors import network, payloads
from mesh.protocol.connectors import Outcome, ServiceError

_THROTTLED = ("rateLimitExceeded", "userRateLimitExceeded")
_TOKEN_ADVICE = {
    "invalid_grant": "refresh_token is revoked or has expired; get a new one",
    "invalid_client": "client_id or client_secret is wrong",
    "unauthorized_client": "refresh_token belongs to another client_id",
}


class _Grant(Struct):
    access_token: str
    expires_in: float = 3600
    scope: str = ""


class _TokenProblem(Struct):
    error: str = ""


class _Reason(Struct):
    reason: str = ""


class _Error(Struct):
    message: str = ""
    errors: list[_Reason] = []


class _Problem(Struct):
    error: _Error = field(default_factory=_Error)


class Api:
    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = settings
        self._url = settings["api_url"].removesuffix("/users/me").removesuffix("/gmail/v1") + "/gmail/v1/users/me"
        self._token, self._expires_at = "", 0.0
        self.scopes: list[str] = []

    async def call(self, method: str, path: str, **request: Any) -> network.Answer:
        answer = await self._call_once(method, path, **request)
        if answer.status == 401:
            self._expires_at = 0
            answer = await self._call_once(method, path, **request)
        if not answer.ok:
            error = (payloads.read(answer.body, _Problem) or _Problem()).error
            is_throttled = answer.status == 403 and any(item.reason in _THROTTLED for item in error.errors)
            raise answer.error(error.message, Outcome.RETRY if is_throttled else None)
        return answer

    async def _call_once(self, method: str, path: str, **request: Any) -> network.Answer:
        if time.time() >= self._expires_at:
            await self._refresh()
        headers = {"Authorization": f"Bearer {self._token}"}
        return await network.call("Gmail", method, f"{self._url}/{path}", headers=headers, **request)

    async def _refresh(self) -> None:
        form = {key: self._settings[key] for key in ("client_id", "client_secret", "refresh_token")}
        form["grant_type"] = "refresh_token"
        answer = await network.call("Google's sign-in", "POST", self._settings["token_url"], data=form)
        if not answer.ok:
            code = (payloads.read(answer.body, _TokenProblem) or _TokenProblem()).error
            error = answer.error(f"{code}: {_TOKEN_ADVICE[code]}" if code in _TOKEN_ADVICE else code)
            # Without its status, so that nobody takes a 404 here for Gmail's "no such message".
            raise ServiceError(error.outcome, error.message, wait=error.wait)
        grant = answer.read(_Grant)
        self._token, self._expires_at = grant.access_token, time.time() + grant.expires_in - 60
        self.scopes = grant.scope.split()
