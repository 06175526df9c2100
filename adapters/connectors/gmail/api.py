"""The Gmail API, behind an OAuth refresh token."""

import functools
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from msgspec import Struct, field

from adapters.connectors import network, payloads
from mesh.protocol.adapters.connectors import Outcome, ServiceError, Sink

# Gmail gives the last of these at random, with a 400, and takes the same call a moment later.
_PASSING = ("rateLimitExceeded", "userRateLimitExceeded", "failedPrecondition")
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
    status: str = ""
    errors: list[_Reason] = []

    @property
    def will_pass(self) -> bool:
        return self.status == "FAILED_PRECONDITION" or any(item.reason in _PASSING for item in self.errors)


class _Problem(Struct):
    error: _Error = field(default_factory=_Error)


class Api:
    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = settings
        self._url = settings["api_url"].removesuffix("/users/me").removesuffix("/gmail/v1") + "/gmail/v1/users/me"
        self._token, self._expires_at = "", 0.0
        self.scopes: list[str] = []

    async def call(self, method: str, path: str, **request: Any) -> network.Answer:
        return await self._signed_in(functools.partial(network.call, "Gmail", method, f"{self._url}/{path}", **request))

    async def download(self, path: str, sink: Sink) -> None:
        is_own = functools.partial(network.same_server, self._url)
        await self._signed_in(functools.partial(network.download, "Gmail", f"{self._url}/{path}", sink, is_own))

    async def _signed_in(self, request: Callable[..., Awaitable[network.Answer]]) -> network.Answer:
        answer = await request(headers=await self._authorization())
        if answer.status == 401:
            self._expires_at = 0
        if answer.status == 401 or (answer.status == 400 and _error_in(answer).will_pass):
            answer = await request(headers=await self._authorization())
        if not answer.ok:
            error = _error_in(answer)
            raise answer.error(error.message, Outcome.RETRY if answer.status < 500 and error.will_pass else None)
        return answer

    async def _authorization(self) -> dict[str, str]:
        if time.time() >= self._expires_at:
            await self._refresh()
        return {"Authorization": f"Bearer {self._token}"}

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


def _error_in(answer: network.Answer) -> _Error:
    return (payloads.read(answer.body, _Problem) or _Problem()).error
