"""One hook's work on a Gemini CLI session's mail. For that moment the hook is the session's adapter."""

from collections.abc import Iterable, Sequence
from typing import Any

from adapters.harnesses.gemini.transcript import Transcript
from adapters.harnesses.relaying.link import Delivery
from adapters.harnesses.relaying.relay import Mark, Relay, marks_in
from adapters.harnesses.relaying.routes import MEANWHILE, HookOutput, as_context
from adapters.harnesses.relaying.visit import TIMEOUT_SECONDS, Visit
from mesh.client.daemon_client import caller_hints, encode_call, exchange, unwrap
from mesh.client.folder import DataFolder
from mesh.protocol.errors import TransitError

# Not all that is open comes: a channel delivery stays open once it has been shown, and the window may be full.
_SILENCE_SECONDS = 1.0


class Mail:
    """Each method first acknowledges what the chat file shows to have arrived."""

    def __init__(self, folder: DataFolder, visit: Visit, transcript: Transcript) -> None:
        self._folder = folder
        self._visit = visit
        self._transcript = transcript

    def acknowledge(self) -> None:
        self._relay(HookOutput(MEANWHILE, armed=False))

    def take_quiet(self) -> str:
        """Gives the text to add to this prompt."""
        prompt = _ThisPrompt()
        self._relay(HookOutput(MEANWHILE, armed=False), prompt)
        return prompt.context

    def take(self) -> str:
        """Gives the text with which the turn is to go on, if a message that wakes is waiting."""
        output = HookOutput(MEANWHILE, armed=True)
        self._relay(output)
        if output.message:
            # This counts as the model's read, so that no line is typed for the same mail if the user presses Escape.
            self._call("read_inbox", limit=1)
        return output.message

    def _relay(self, route: HookOutput, quiet_route: "_ThisPrompt | None" = None) -> None:
        visit = self._visit
        if not visit.link.registered or not self._count_open():
            return
        self._transcript.read_on()
        relay = Relay(route, lambda: True, visit.handed, quiet_route=quiet_route)
        visit.set_pulls(False)
        self._gather(relay)
        relay.step(visit.link, self._transcript)
        visit.handed = [mark for mark in relay.handed if not self._transcript.held[mark]]
        visit.set_pulls(True)

    def _gather(self, relay: Relay) -> None:
        link = self._visit.link
        # The hub has heard of the adapter by the time that it answers this, so the deliveries are close behind.
        expected = self._count_open()
        received = 0

        def has_more() -> bool:
            return len(link.outstanding) + link.answers > received

        while received < expected and self._visit.exchange_until(has_more, _SILENCE_SECONDS):
            received = len(link.outstanding) + link.answers
            relay.acknowledge(link, self._transcript)

    def _count_open(self) -> int:
        return int(self._call("check_inbox").get("open", 0))

    def _call(self, tool: str, **arguments: object) -> dict[str, Any]:
        """Gives nothing if the daemon or the hub is away or slow. The mail then waits for a later hook."""
        call = encode_call(1, tool, arguments, caller_hints())
        try:
            return unwrap(exchange(self._folder.daemon_socket, call, TIMEOUT_SECONDS))
        except (OSError, TransitError):
            return {}


class _ThisPrompt:
    def __init__(self) -> None:
        self.context = ""

    def offer(self, deliveries: Sequence[Delivery]) -> Iterable[Mark]:
        self.context = as_context(deliveries, escaped="<>")
        return marks_in(self.context)
