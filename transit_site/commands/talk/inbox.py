import argparse
import functools
import json
from typing import NoReturn

from transit_site.commands.base import Options, count
from transit_site.commands.output import Report, say, transcript
from transit_site.commands.talk.as_caller import Caller, CallerCommand, Result, find_caller
from transit_site.commands.talk.following import outlasting_outages, until_reader_goes


class Inbox(CallerCommand):
    """Show the open entries of the inbox of the session that runs this, of the operator, or of a guest."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--follow", action="store_true", help="go on to show new ones; with --json, a line a page")
        parser.add_argument("--after", type=count, metavar="SEQ", help="show all entries after this one, open or not")
        parser.add_argument("--mark-handled", action="store_true", help="close the entries once they are shown")
        super().add_arguments(parser)

    def run(self, options: Options) -> Report | None:
        caller = find_caller(options)
        latest = caller.call("check_inbox")["latest_seq"] if options.follow else 0
        page = caller.call("read_inbox", after=options.after)
        if options.follow:
            _follow(caller, options, page, latest)
        last = page["entries"][-1]["seq"] if page["entries"] else 0
        more = [f"\nThere are more; see them with `transit inbox --after {last}`."] if page["more"] else []
        Report(page, transcript(page["entries"]) or "No messages.", *more).show(options.json)
        _close(caller, options, page)
        return None


def _follow(caller: Caller, options: Options, page: Result, latest: int) -> NoReturn:
    seen = 0 if page["more"] else latest
    with until_reader_goes() as working:

        def show(page: Result) -> None:
            if page["entries"]:
                with working:
                    say(json.dumps(page) if options.json else transcript(page["entries"]) + "\n")
                    outlasting_outages(lambda: _close(caller, options, page))

        show(page)
        while True:
            seen = max([seen, *(entry["seq"] for entry in page["entries"])])
            page = outlasting_outages(functools.partial(caller.call, "wait_for_message", show, after=seen))


def _close(caller: Caller, options: Options, page: Result) -> None:
    for entry in page["entries"] if options.mark_handled else ():
        if entry["kind"] != "channel":  # one of those must be read in full before it is settled
            caller.call("mark_handled", delivery_id=entry["id"])
