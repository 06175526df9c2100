"""The hub's plain routes, as Django views: health, the skill, the public directory and enrolment."""

import functools
import time
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt

from mesh.client.skill import skill_text
from mesh.hub.app import hub
from mesh.hub.http.asgi import error_headers, require_method, too_large
from mesh.ledger.agents.directory import public_directory
from mesh.ledger.membership import hosts
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.guards import RateLimiter
from mesh.runtime.tasks import as_transit_error

View = Callable[[HttpRequest], Coroutine[Any, Any, HttpResponse]]

_ENROLMENT_BYTES = 4 * limits.KIB
# One address may send ten wrong codes, and then one every six seconds.
_guesses = RateLimiter(rate=1 / 6, burst_seconds=60)


class _Enrolment(msgspec.Struct):
    code: str
    daemon_ver: str = ""


def error_response(error: TransitError) -> HttpResponse:
    return JsonResponse({"error": error.as_dict()}, status=error.status, headers=error_headers(error))


def api_view(*methods: str) -> Callable[[View], View]:
    """Makes a view for programs, which takes only these methods and answers a failure with the `error` object."""

    def decorate(view: View) -> View:
        @csrf_exempt  # No cookie counts on these routes.
        @functools.wraps(view)
        async def guarded(request: HttpRequest) -> HttpResponse:
            try:
                require_method(request.method, methods)
                return await view(request)
            except Exception as failure:
                return error_response(as_transit_error(failure))

        return guarded

    return decorate


@api_view("GET", "HEAD")
async def health(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"ok": hub.ready}, status=200 if hub.ready else 503)


@api_view("GET", "HEAD")
async def skill(request: HttpRequest) -> HttpResponse:
    return HttpResponse(skill_text(), content_type="text/markdown; charset=utf-8")


@api_view("GET", "HEAD")
async def skill_index(request: HttpRequest) -> HttpResponse:
    description = skill_text().partition("\ndescription: ")[2].partition("\n")[0]
    return JsonResponse({"skills": [{"name": "transit", "description": description, "files": ["SKILL.md"]}]})


@api_view("GET", "HEAD")
async def directory(request: HttpRequest) -> HttpResponse:
    return JsonResponse(await hub.read(public_directory))


@api_view("POST")
async def enrol(request: HttpRequest) -> HttpResponse:
    client = request.META.get("REMOTE_ADDR", "")
    if not _guesses.allows(client, time.monotonic()):
        raise TransitError("rate_limited", "Too many wrong enrolment codes came from here; retry in a minute.")
    body = request.read(_ENROLMENT_BYTES + 1)
    if len(body) > _ENROLMENT_BYTES:
        raise too_large(_ENROLMENT_BYTES)
    try:
        asked = msgspec.json.decode(body, type=_Enrolment)
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise invalid('The body must be JSON such as {"code": "…"}; use `transit enroll`.') from None
    # A guess is charged in advance, or guesses made all at once would all be tried.
    _guesses.spend(client, time.monotonic())
    enrolment = await hub.write(hosts.enrol, asked.code, asked.daemon_ver)
    _guesses.spend(client, time.monotonic(), cost=-1)
    return JsonResponse(enrolment)
