"""The result of a `wait_for_message`, on its way to the caller."""

import asyncio
from collections.abc import Callable
from typing import Any

from mesh.protocol import limits


class Handover:
    """Holds a result whose entries count as shown only once the caller has it. Until then they are not pushed.

    A caller that does not take it in time may be suspended or stuck, so the entries are then pushed after all.
    """

    def __init__(self, result: dict[str, Any], on_settled: Callable[[bool], None]) -> None:
        self.result = result
        self.is_settled = False
        self._on_settled = on_settled
        self._timer = asyncio.get_running_loop().call_later(limits.HANDOVER_SECONDS, self.settle, False)

    def settle(self, is_shown: bool) -> None:
        """Only the first word counts."""
        if not self.is_settled:
            self.is_settled = True
            self._timer.cancel()
            self._on_settled(is_shown)
