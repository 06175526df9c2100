import asyncio

from mesh.daemon.spool.database import Spool
from mesh.daemon.spool.outbox import Outbox
from mesh.protocol.sockets import wire


def test_a_receipt_passes_a_backlog_and_a_lost_link_resends_the_rest_in_order(tmp_path):
    sends = [wire.Send(f"tx_{n:012x}", "a@b", "c@d", "hi") for n in range(300)]
    receipt, call = wire.DeliverAck("tx_from_the_hub"), wire.Rpc(1, "check_inbox")

    async def scenario():
        outbox = Outbox(spool := Spool(tmp_path / "spool.sqlite3"))
        items = [outbox.add_send(send, [], lambda failure: None) for send in sends]
        assert outbox.take() == []  # nothing goes up before it is on disk
        await spool.flush()
        assert outbox.take() == sends[:256]
        outbox.add(call), outbox.add_ahead(receipt)
        assert outbox.take() == [receipt]
        for item in items[:100]:
            outbox.answered(item.position)
        outbox.rewind(still_matters=lambda frame: False)
        assert outbox.take() == sends[100:]

    asyncio.run(scenario())
