import asyncio
from types import SimpleNamespace

from mesh.hub.hosts.downlink import Downlink
from mesh.protocol.sockets import wire
from mesh.runtime.links import LEAST_WINDOW_BYTES


def test_deliveries_wait_in_order_for_room_and_a_flush_waits_for_those_before_it():
    async def scenario():
        pings, emitted = [], []
        downlink = Downlink(SimpleNamespace(ping=pings.append), lambda delivery: emitted.append(delivery.id))
        for id in "ab":
            downlink.push(wire.Deliver(id, "ann", "x" * LEAST_WINDOW_BYTES))
        flush = asyncio.create_task(downlink.flush())
        downlink.sent(LEAST_WINDOW_BYTES)
        await asyncio.sleep(0)
        assert emitted == ["a"] and not flush.done()
        pings.pop()()
        assert emitted == ["a", "b"]
        await asyncio.wait_for(flush, 30)

    asyncio.run(scenario())
