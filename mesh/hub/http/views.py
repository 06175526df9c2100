"""The hub's open routes: health, the skill and enrolment."""

import time

import msgspec

from mesh.client.skill import skill_text
from mesh.hub.app import hub
from mesh.hub.http.asgi import Receive, Scope, Send, endpoint, read_body, respond, respond_json
from mesh.ledger.agents.directory import public_directory
from mesh.ledger.membership import hosts
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.guards import RateLimiter

# Ten wrong codes from one address, then one every six seconds.
_guesses = RateLimiter(rate=1 / 6, burst_seconds=60)


class _Enrolment(msgspec.Struct):
    code: str
    daemon_ver: str = ""


@endpoint("GET", "HEAD")
async def health(scope: Scope, receive: Receive, send: Send) -> None:
    await respond_json(send, 200 if hub.ready else 503, {"ok": hub.ready})


@endpoint("GET", "HEAD")
async def skill(scope: Scope, receive: Receive, send: Send) -> None:
    await respond(send, 200, skill_text().encode(), "text/markdown; charset=utf-8")


@endpoint("GET", "HEAD")
async def skill_index(scope: Scope, receive: Receive, send: Send) -> None:
    description = skill_text().partition("\ndescription: ")[2].partition("\n")[0]
    await respond_json(send, 200, {"skills": [{"name": "transit", "description": description, "files": ["SKILL.md"]}]})


@endpoint("POST")
async def enrol(scope: Scope, receive: Receive, send: Send) -> None:
    client = (scope["client"] or [""])[0]
    if not _guesses.allows(client, time.monotonic()):
        raise TransitError("rate_limited", "Too many wrong enrolment codes came from here; retry in a minute.")
    try:
        request = msgspec.json.decode(await read_body(receive, 4 * limits.KIB), type=_Enrolment)
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise invalid('The body must be JSON such as {"code": "…"}; use `transit enroll`.') from None
    # Charged in advance, or guesses made all at once would all be tried.
    _guesses.spend(client, time.monotonic())
    enrolment = await hub.write(hosts.enrol, request.code, request.daemon_ver)
    _guesses.spend(client, time.monotonic(), cost=-1)
    await respond_json(send, 200, enrolment)


@endpoint("GET", "HEAD")
async def directory(scope: Scope, receive: Receive, send: Send) -> None:
    await respond_json(send, 200, await hub.read(public_directory))
