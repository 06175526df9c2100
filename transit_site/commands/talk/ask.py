import argparse
import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_key
from mesh.protocol.text import printable
from transit_site.commands.base import Options, reply_time
from transit_site.commands.output import Failure, Report, file_lines, warn
from transit_site.commands.talk.as_caller import Caller, CallerCommand, LocalCaller, find_caller
from transit_site.commands.talk.following import outlasting_outages, until_reader_goes
from transit_site.commands.talk.send import add_message_arguments, compose

R = TypeVar("R")
Entry = dict[str, Any]

DEADLINE_STATUS = 3
_POLL_SECONDS = 1
_GRACE_SECONDS = 5  # for the hub's notice of the deadline, and again for closing the last entries


class Ask(CallerCommand):
    """Send a request, wait for its answer, and print that alone. Progress notes and notices go to standard error.
    Without an answer by the deadline, it exits with 3."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_message_arguments(parser, "name@host, or a bare name")
        parser.add_argument("--timeout", type=reply_time, default="10m", metavar="D", help="90, 90s, 2h (default 10m)")
        super().add_arguments(parser)

    def run(self, options: Options) -> Report | None:
        caller = find_caller(options)
        latest_seq = _latest_seq(caller)
        key = new_key(time.time())
        arguments = compose(caller, options, key, {"expect_reply_seconds": options.timeout})
        deadline = time.monotonic() + options.timeout
        sent = _send(caller, arguments, deadline)
        if note := sent.get("recipient_note"):
            warn(note)
        request = _Request(caller, sent["id"], latest_seq)
        with until_reader_goes(status=1) as working:
            try:
                ending = request.await_ending(deadline)
            except TransitError as error:
                return Failure(error, {"id": request.id, "answer": None})
            working.acquire()  # The reader may go as soon as it has the answer, which has yet to be closed.
            if not ending or ending["kind"] != "dm":
                request.close(ending)
                return _without_answer(sent, ending)
            if files := file_lines(ending):
                warn("\n".join(files))
            Report({"id": request.id, "answer": ending}, (ending["body"] or "").removesuffix("\n")).show(options.json)
            request.close(ending)
        return None


class _Request:
    """Follows a request that was sent, and touches no entry that is about anything else.

    One thread waits for what ends it. Progress notes end no wait, so another looks for those with `read_inbox`, which
    changes nothing. The wait is thus never interrupted, and the answer is not pushed to the caller's session as well.
    """

    def __init__(self, caller: Caller, id: str, latest_seq: int | None) -> None:
        self.id = id
        self._caller = caller
        self._read_up_to = latest_seq
        self._printed: set[str] = set()
        self._unclosed: list[str] = []
        self._reading = threading.RLock()
        self._is_over = threading.Event()

    def await_ending(self, deadline: float) -> Entry | None:
        """Gives the answer, or the notice that closed the request, or None if the deadline passes without either."""
        _start(self._keep_reading_notes)
        try:
            return _within(deadline - time.monotonic() + _GRACE_SECONDS, lambda: self._wait(deadline))
        finally:
            self._is_over.set()

    def close(self, ending: Entry | None) -> None:
        """Closes the entry that ended the request, and what is left of the others."""
        self._unclosed += [ending["id"]] if ending else []
        if self._unclosed and not _within(_GRACE_SECONDS, self._close_through_outages):
            warn("The hub is out of reach, so what was printed is still open in the inbox.")

    def _wait(self, deadline: float) -> Entry | None:
        while True:
            entries = []
            with _through_outage() as outage:
                entries = self._caller.call("wait_for_message", reply_to=self.id)["entries"]
            if outage and time.monotonic() > deadline:
                return None
            if entries:
                with _through_outage():
                    self._read_notes(also=entries)
            if ending := next(filter(_is_an_ending, entries), None):
                return ending

    def _keep_reading_notes(self) -> None:
        with contextlib.suppress(TransitError):  # The wait fails in the same way, and says so.
            while not self._is_over.wait(_POLL_SECONDS):
                with _through_outage():
                    self._read_notes()

    def _read_notes(self, also: Sequence[Entry] = ()) -> None:
        """Prints and closes what has come about the request, in the order of the inbox."""
        with self._reading:
            try:
                self._read_on()
            finally:
                self._print(also)
            self._close_printed()

    def _read_on(self) -> None:
        if self._read_up_to is None:  # The hub was away when the request was sent.
            self._read_up_to = max(0, self._caller.call("check_inbox")["latest_seq"] - limits.PAGE_ENTRIES_MAX)
        page: dict[str, Any] = {"more": True}
        while page["more"]:
            page = self._caller.call("read_inbox", after=self._read_up_to)
            self._print(page["entries"])
            self._read_up_to = max([self._read_up_to, *(entry["seq"] for entry in page["entries"])])

    def _print(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            is_new = entry["id"] not in self._printed and not self._is_over.is_set()
            if is_new and entry["reply_to"] == self.id and not _is_an_ending(entry):
                lines = [*printable(entry["body"] or "").splitlines(), *file_lines(entry)]
                warn("\n".join(f"{entry['from']}: {line}" for line in lines))
                self._printed.add(entry["id"])
                self._unclosed.append(entry["id"])

    def _close_printed(self) -> None:
        with self._reading:
            while self._unclosed:
                self._caller.call("mark_handled", delivery_id=self._unclosed[0])
                del self._unclosed[0]

    def _close_through_outages(self) -> bool:
        while self._unclosed:
            with _through_outage():
                self._close_printed()
        return True


def _is_an_ending(entry: Entry) -> bool:
    is_a_stall = entry["kind"] == "request.stalled" and entry["reason"] != "deadline"
    return entry.get("final", True) and not is_a_stall


@contextlib.contextmanager
def _through_outage() -> Iterator[list[TransitError]]:
    """Pauses in place of an error that may pass, and notes it. A restarted daemon may not yet know the session."""
    outage: list[TransitError] = []
    try:
        yield outage
    except TransitError as error:
        if not error.retryable and error.code != "no_identity":
            raise
        outage.append(error)
        time.sleep(_POLL_SECONDS)


def _start(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()


def _within(seconds: float, work: Callable[[], R]) -> R | None:
    """Gives None once the time is up, even if the work is stuck in a call."""
    outcome: Future[R] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as failure:
            outcome.set_exception(failure)

    _start(run)
    return outcome.result() if wait([outcome], seconds).done else None


def _without_answer(sent: dict[str, Any], notice: Entry | None) -> Report:
    data = {"id": sent["id"], "answer": None}
    if notice and notice["kind"] != "request.stalled":
        return Failure(TransitError("conflict", notice["body"] or "The request was closed without an answer."), data)
    warn(notice["body"] if notice else f"{sent['id']} to {sent['to']} had no answer in time; a late one still arrives.")
    return Report(data, status=DEADLINE_STATUS)


def _latest_seq(caller: Caller) -> int | None:
    """Fails at once if nothing answers. But a daemon whose hub is away can still spool the request."""
    try:
        return caller.call("check_inbox")["latest_seq"]
    except TransitError as error:
        if error.code == "hub_unavailable" and isinstance(caller, LocalCaller):
            return None
        raise


def _send(caller: Caller, arguments: dict[str, Any], deadline: float) -> dict[str, Any]:
    try:
        return outlasting_outages(lambda: caller.call("send_message", **arguments), deadline)
    except TransitError as error:
        raise error.with_key(arguments["message_id"]) from None
