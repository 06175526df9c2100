"""Carries a call from the hub to a daemon, at most once.

A call is a row, so any process can make it and wait for it. The daemon hears of it in a briefing, and takes it. Taking
and withdrawing are each one transaction, so a caller who is told `no_route` can be sure that nothing follows.
"""

import json
import time
from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.utils import timezone

from mesh.ledger.db import wakeups
from mesh.ledger.db.transactions import atomic
from mesh.models import Agent, Host, HostCall
from mesh.protocol import limits, spawning
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_id
from mesh.protocol.sockets.host_calls import AnyCall

_POLL_SECONDS = 0.1
_TIME_TO_TAKE = timedelta(seconds=limits.HOST_CALL_TAKE_SECONDS)
_TIME_TO_ANSWER = timedelta(seconds=limits.HOST_CALL_SECONDS)


@atomic
def make(caller: Agent, host: Host, call: AnyCall, message: str = "") -> str:
    """Leaves the call for the host to take, and gives its id."""
    if not host.link:
        raise TransitError("no_route", f"The host {host} is offline, so nothing was done; start its daemon, and retry.")
    if spawning.FEATURE not in (host.features or "").split():
        raise TransitError("no_route", f"The host {host} is too old to start or stop agents; upgrade Transit there.")
    under_way = host.calls.filter(created_at__gt=timezone.now() - _TIME_TO_ANSWER)
    if under_way.exclude(state=HostCall.State.ANSWERED).count() >= limits.HOST_CALLS_AT_ONCE:
        raise TransitError("rate_limited", f"{limits.HOST_CALLS_AT_ONCE} calls to {host} are under way; retry shortly.")
    call.id = new_id("call")
    call.caller = caller.address
    call.caller_ids = [caller.uid, *caller.merged.order_by("-pk").values_list("uid", flat=True)[: limits.LIST_ITEMS]]
    encoded = msgspec.json.encode(call).decode()
    HostCall.objects.create(uid=call.id, host=host, link=host.link, caller=caller, call=encoded, message=message)
    wakeups.announce(wakeups.HOSTS, [host.pk])
    return call.id


@atomic
def take(link: str) -> list[dict[str, Any]]:
    """Gives the daemon on this link the calls that wait for it. None is ever given again."""
    waiting = HostCall.objects.filter(link=link, host__link=link, state=HostCall.State.WAITING)
    calls = list(waiting.filter(created_at__gt=timezone.now() - _TIME_TO_TAKE).order_by("pk"))
    HostCall.objects.filter(pk__in=[call.pk for call in calls]).update(state=HostCall.State.TAKEN)
    return [json.loads(call.call) for call in calls]


def find_unanswered(host_pk: int, id: str) -> HostCall | None:
    return HostCall.objects.filter(host=host_pk, uid=id, state=HostCall.State.TAKEN).first()


@atomic
def save_answer(call: HostCall, answer: dict[str, Any]) -> None:
    call.state = HostCall.State.ANSWERED
    call.answer = json.dumps(answer)
    call.message = ""
    call.save()
    wakeups.announce(wakeups.HOST_CALLS, [call.pk])


def collect(id: str) -> dict[str, Any] | None:
    """Gives the call's result or raises its error, once. While there may yet be one, it gives None."""
    call = HostCall.objects.select_related("host").get(uid=id)
    if call.state == HostCall.State.ANSWERED:
        _delete(call)
        answer = json.loads(call.answer)
        if "error" in answer:
            raise TransitError.from_dict(answer["error"])
        return answer["result"]
    timeout = _TIME_TO_TAKE if call.state == HostCall.State.WAITING else _TIME_TO_ANSWER
    if call.host.link == call.link and timezone.now() - call.created_at < timeout:
        return None
    if call.state == HostCall.State.TAKEN:
        raise TransitError(
            "hub_unavailable",
            f"The host {call.host} took the call and has not answered, so the outcome is unknown; "
            "call again, and if a start is refused as name_taken, the agent runs.",
        )
    if _delete(call):
        raise TransitError("no_route", f"The host {call.host} does not answer, so nothing was done; check its daemon.")
    return None


def wait(id: str) -> dict[str, Any]:
    """Waits for the call's result, where there are no wake-ups."""
    while (result := collect(id)) is None:
        time.sleep(_POLL_SECONDS)
    return result


@atomic
def forget_older_than(cutoff: datetime) -> None:
    """Forgets the calls whose callers have gone, with the messages in them."""
    HostCall.objects.filter(created_at__lt=min(cutoff, timezone.now() - 2 * _TIME_TO_ANSWER)).delete()


@atomic
def _delete(call: HostCall) -> bool:
    """Deletes the call, unless its state has changed since it was read."""
    deleted, _ = HostCall.objects.filter(pk=call.pk, state=call.state).delete()
    return bool(deleted)
