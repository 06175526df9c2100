import argparse
import json
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from mesh.client.enrolment import is_away_from_hub
from mesh.client.folder import data_folder
from mesh.protocol.addresses import Address, parse_address
from mesh.protocol.errors import TransitError
from transit_site.commands.base import CliCommand, Options, count
from transit_site.commands.hub import set_up_django
from transit_site.commands.output import Report, say, transcript
from transit_site.commands.talk.as_caller import call_daemon_as_operator

Feed = Callable[[int | None, int], dict[str, Any]]

_PAUSE_SECONDS = 0.2
_RETRY_SECONDS = 2


class Tail(CliCommand):
    """Show the mesh's latest messages, and follow it. With --json, each message is one line.
    It works on the hub's machine and on hosts added with --operator."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("address", nargs="?", metavar="ADDRESS", help="only those from or to this agent or room")
        parser.add_argument("-n", "--last", type=count, default=10, metavar="N", help="start N back (default 10)")
        parser.add_argument("--no-follow", action="store_true", help="stop at the end of the ledger")

    def run(self, options: Options) -> Report | None:
        address = parse_address(options.address) if options.address else None
        everything = _messages(_open_feed(), options.last, follow=not options.no_follow)
        messages = (message for message in everything if not address or _involves(message, address))
        if options.no_follow:
            shown = list(messages)
            return Report({"messages": shown}, transcript(shown) or "No messages.")
        for message in messages:
            say(json.dumps(message) if options.json else transcript([message]) + "\n")
        return None


def _open_feed() -> Feed:
    folder = data_folder()
    if is_away_from_hub(folder):
        return lambda after, last: call_daemon_as_operator(folder, "tail", {"after": after, "last": last})
    set_up_django()
    from transit_site.commands import ledger

    return ledger.open_feed()


def _messages(feed: Feed, last: int, follow: bool) -> Iterator[dict[str, Any]]:
    page = feed(None, last)
    yield from page["messages"]
    while follow or page["more"]:
        time.sleep(0 if page["more"] else _PAUSE_SECONDS)
        page = _outlasting_outages(feed, page["cursor"]) if follow else feed(page["cursor"], 0)
        yield from page["messages"]


def _outlasting_outages(feed: Feed, cursor: int) -> dict[str, Any]:
    told = False
    while True:
        try:
            return feed(cursor, 0)
        except TransitError as error:
            if not error.retryable:
                raise
            if not told:
                print("The hub is out of reach; the tail goes on from here when it is back.", file=sys.stderr)
            told = True
            time.sleep(_RETRY_SECONDS)


def _involves(message: dict[str, Any], address: Address) -> bool:
    parties = (message["from"], message["to"])
    return str(address) in ([party.partition("@")[0] for party in parties] if address.is_bare else parties)
