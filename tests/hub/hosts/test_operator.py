"""Operations as jobs on a host's link."""

import asyncio
import json
import threading

import pytest

from mesh.hub.hosts import operator
from mesh.ledger.operator.catalogue import Access, Catalogue, Outcome
from mesh.protocol.errors import TransitError


@pytest.fixture
def may_end(monkeypatch):
    """Gives the hub one operation, `repeat`, which runs until this event is set."""
    event, catalogue = threading.Event(), Catalogue()

    @catalogue.operation("repeat", Access.READ)
    def repeat(actor, times: int):
        assert event.wait(30)
        return Outcome({"text": "é" * times, "by": actor.name})

    monkeypatch.setattr(operator, "OPERATIONS", catalogue)
    monkeypatch.setattr(operator, "PIECE_WAIT_SECONDS", 0.01)
    yield event
    event.set()


async def start(calls, times=1):
    return await calls.methods["operation"]({"name": "repeat", "arguments": {"times": times}})


async def finish(calls, piece):
    text = piece["text"]
    while piece["more"]:
        piece = await calls.methods["operation_output"]({"job": piece["job"], "offset": len(text)})
        assert len(piece["text"]) <= operator.PIECE_CHARACTERS
        text += piece["text"]
    return json.loads(text)


def test_a_slow_job_answers_not_yet_and_then_gives_its_output_in_pieces(may_end):
    async def scenario():
        calls = operator.OperatorCalls("laptop")
        first = await start(calls, times=50_000)
        assert (first["text"], first["more"]) == ("", True)
        may_end.set()
        assert (await finish(calls, first))["result"] == {"text": "é" * 50_000, "by": "host laptop (command line)"}
        with pytest.raises(TransitError, match="no longer"):
            await finish(calls, first)

    asyncio.run(scenario())


def test_a_host_has_only_so_many_jobs_and_none_of_another_hosts(may_end):
    async def scenario():
        calls, other = operator.OperatorCalls("laptop"), operator.OperatorCalls("desk")
        running = [await start(calls) for _ in range(operator.JOBS_PER_HOST)]
        with pytest.raises(TransitError, match="still running"):
            await start(calls)
        with pytest.raises(TransitError, match="no longer"):
            await finish(other, running[0])
        may_end.set()
        await finish(calls, running[0])
        assert "result" in await finish(calls, await start(calls))

    asyncio.run(scenario())


def test_output_that_nobody_fetches_is_dropped(may_end, monkeypatch):
    monkeypatch.setattr(operator, "ABANDONED_SECONDS", 0)

    async def scenario():
        calls = operator.OperatorCalls("laptop")
        first = await start(calls)
        may_end.set()
        async with asyncio.timeout(30):
            while calls._jobs:
                await asyncio.sleep(0.01)
        with pytest.raises(TransitError, match="no longer"):
            await finish(calls, first)

    asyncio.run(scenario())


def test_an_operations_error_is_its_output(may_end):
    async def scenario():
        calls = operator.OperatorCalls("laptop")
        return await finish(calls, await start(calls, times="many"))

    assert asyncio.run(scenario())["error"]["code"] == "invalid_argument"
