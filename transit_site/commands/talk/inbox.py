import argparse
import functools
import json
import sys
import time
from typing import NoReturn

from mesh.protocol.errors import TransitError
from transit_site.commands.base import Options, count
from transit_site.commands.output import Report, say, transcript
from transit_site.commands.talk.as_caller import CallerCommand

_RETRY_SECONDS = 2


class Inbox(CallerCommand):
    """Show the open entries of the inbox of the session that runs this, or of the operator."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--follow", action="store_true", help="go on to show new ones; with --json, a line a page")
        parser.add_argument("--after", type=count, metavar="SEQ", help="show all entries after this one, open or not")
        parser.add_argument("--mark-handled", action="store_true", help="close the entries once they are shown")
        super().add_arguments(parser)

    def run(self, options: Options) -> Report | None:
        latest = self.call(options, "check_inbox")["latest_seq"] if options.follow else 0
        page = self.call(options, "read_inbox", after=options.after)
        if options.follow:
            self._follow(options, page, latest)
        last = page["entries"][-1]["seq"] if page["entries"] else 0
        more = [f"\nThere are more; see them with `transit inbox --after {last}`."] if page["more"] else []
        Report(page, transcript(page["entries"]) or "No messages.", *more).show(options.json)
        self._close(options, page)
        return None

    def _follow(self, options: Options, page: dict, latest: int) -> NoReturn:
        seen = 0 if page["more"] else latest
        _show(options, page)
        while True:
            if page["entries"]:
                seen = max(seen, page["entries"][-1]["seq"])
                self._close(options, page)
            try:
                page = self.call(options, "wait_for_message", functools.partial(_show, options), after=seen)
            except TransitError as error:
                if not error.retryable:
                    raise
                if "failed" not in page:
                    print(error.message, file=sys.stderr)
                page = {"entries": [], "failed": True}
                time.sleep(_RETRY_SECONDS)

    def _close(self, options: Options, page: dict) -> None:
        for entry in page["entries"] if options.mark_handled else ():
            if entry["kind"] != "channel":  # one of those must be read in full before it is settled
                self.call(options, "mark_handled", delivery_id=entry["id"])


def _show(options: Options, page: dict) -> None:
    if page["entries"]:
        say(json.dumps(page) if options.json else transcript(page["entries"]) + "\n")
