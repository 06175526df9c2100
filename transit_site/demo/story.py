"""What happens in the demo."""

import socket
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mesh.protocol.presence import BLOCKED
from transit_site.demo.agent import ScriptedAgent, registered, scripted_agent
from transit_site.demo.machine import Machine, until


class Sent(NamedTuple):
    sender: ScriptedAgent
    recipient: ScriptedAgent
    id: str


class Story:
    def __init__(self, root: Path, narrate: Callable[[str], None]) -> None:
        self._narrate = narrate
        self._hub, self._laptop = Machine("desk", root), Machine("laptop", root)
        self._serve = ("serve", "--name", self._hub.name, "--port", str(_free_port()))
        self.sent: list[Sent] = []
        self.ledger: list[dict[str, Any]] = []

    async def tell(self) -> None:
        try:
            await self._set_the_stage()
            async with (
                scripted_agent("builder", self._hub) as builder,
                scripted_agent("reviewer", self._laptop) as reviewer,
            ):
                await self._converse(builder, reviewer)
                await self._work_as_a_team(lead=builder, worker=reviewer)
                await self._read_the_ledger()
        finally:
            await self._hub.kill()
            await self._laptop.kill()

    def lost(self) -> list[str]:
        """The ids that were accepted, and are not both in their recipient's session and once in the ledger."""
        injected = [row["id"] for row in self.ledger if row["state"] == "injected"]
        return [id for _, recipient, id in self.sent if id not in recipient.session or injected.count(id) != 1]

    async def _set_the_stage(self) -> None:
        self._narrate("1. Starting a hub on the host desk, and enrolling the host laptop.\n")
        await self._hub.start(*self._serve)
        invitation = await self._hub.run("host", "add", self._laptop.name)
        await self._laptop.run(*invitation["command"].split()[1:])
        await self._laptop.start("daemon")

    async def _converse(self, builder: ScriptedAgent, reviewer: ScriptedAgent) -> None:
        self._narrate("2. Two agents talk, each through its own `transit mcp`.\n")
        await reviewer.call("list_agents")  # by its answer, the hub knows of the caller
        request = await self._send(builder, reviewer, "The parser is ready on branch fast-parse. Could you review it?")
        await self._show(reviewer, request)

        self._narrate("3. The hub is killed (kill -9). The reviewer carries on.\n")
        await self._hub.kill()
        await until(lambda: self._laptop.is_connected(False), "laptop to miss the hub")
        findings = [
            await self._send(reviewer, builder, "parse() drops a line that ends in <eof>.", reply_to=request),
            await self._send(reviewer, builder, "Mend that, and it is good to merge.", reply_to=request),
        ]
        self._narrate(f"   The spool on laptop holds {(await self._laptop.status())['spool']} unsent messages.\n")

        self._narrate("4. The hub starts again, and the spool drains in order.\n")
        await self._hub.start(*self._serve)
        await registered(self._hub)
        for finding in findings:
            await self._show(builder, finding)
        await self._show(reviewer, await self._send(builder, reviewer, "Mended and merged.", reply_to=findings[-1]))

    async def _work_as_a_team(self, lead: ScriptedAgent, worker: ScriptedAgent) -> None:
        self._narrate("5. The builder leads, and hands out work as a request. Its worker stalls, and it is told.\n")
        worker.report("busy")
        request = await self._send(lead, worker, "Run the release checks.", expect_reply_seconds=600)
        await self._show(worker, request)
        worker.report("busy", BLOCKED, "Bash")
        self._narrate(f"   {worker.address} stops at a permission prompt, with nobody at its window.")
        await self._show(lead, await lead.notice_about(request))
        worker.report("busy")
        self._narrate("   Somebody approves, and the work goes on.")
        await self._show(lead, await self._send(worker, lead, "All checks pass.", reply_to=request))

    async def _send(self, sender: ScriptedAgent, recipient: ScriptedAgent, message: str, **more: object) -> str:
        sent = await sender.call("send_message", to=recipient.address, message=message, **more)
        self.sent.append(Sent(sender, recipient, sent["id"]))
        self._narrate(f"   {sender.address} calls send_message: {sent['id']} is {sent['status']}.")
        return sent["id"]

    async def _show(self, recipient: ScriptedAgent, id: str) -> None:
        envelope = textwrap.indent(await recipient.envelope(id), "     ")
        self._narrate(f"   In the session of {recipient.address}:\n\n{envelope}\n")

    async def _read_the_ledger(self) -> None:
        self._narrate("6. The ledger:\n")
        for sender, _, id in self.sent:
            await until(partial(sender.sees_acknowledged, id), f"the acknowledgement of {id}")
        self.ledger = (await self._hub.run("delivery", "list"))["deliveries"][::-1]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
