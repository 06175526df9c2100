"""The two ways to wake a Claude Code session while its adapter stays, the better first."""

from collections.abc import Sequence

from adapters.harnesses.relaying.link import Delivery
from adapters.harnesses.relaying.routes import TIMEOUT_SECONDS, Pace, SocketRoute


class InboxSocket(SocketRoute):
    """The text arrives as it is."""

    token_variable = "CLAUDE_CODE_MESSAGING_TOKEN"


class MonitorOutput:
    """One event per envelope. The relay sees each queued before it sends the next, so no two are merged."""

    timeout = TIMEOUT_SECONDS

    def __init__(self) -> None:
        self._pace = Pace(burst=8, interval=2.2)

    def inject(self, deliveries: Sequence[Delivery]) -> int:
        if not self._pace.take():
            return 0
        from adapters.harnesses.claude.clipping import fit  # The other routes are spared its memory.

        with open(1, "wb", closefd=False) as output:
            output.write(fit(deliveries[0].envelope).encode() + b"\n")
        return 1
