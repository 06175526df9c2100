import argparse
import functools
import json
import time
from collections.abc import Callable, Iterator
from typing import Any

from mesh.client.enrolment import is_away_from_hub
from mesh.client.folder import data_folder
from mesh.protocol.addresses import parse_address
from mesh.protocol.errors import invalid
from transit_site.commands.base import CliCommand, Options, count, duration
from transit_site.commands.hub import set_up_django
from transit_site.commands.output import Report, say, transcript
from transit_site.commands.talk.as_caller import call_daemon_as_operator
from transit_site.commands.talk.following import outlasting_outages, until_reader_goes

Json = dict[str, Any]
Feed = Callable[[Json], Json]

_LAST = 10
_PAUSE_SECONDS = 0.2


class _StoreLast(argparse.Action):
    """Notes that -n was typed, since its default does not hold for --since and --thread."""

    def __call__(self, parser: argparse.ArgumentParser, options: Options, value: Any, flag: str | None = None) -> None:
        options.last = value
        options.is_last_typed = True


class Tail(CliCommand):
    """Show the mesh's latest messages and replies to chat services, and follow it. With --json, each is one line.
    It works on the hub's machine and on hosts added with --operator."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "address", nargs="?", metavar="ADDRESS", help="only those from or to this agent, room or integration"
        )
        parser.add_argument("--since", type=duration, metavar="D", help="only those of the last D, such as 10m or 2h")
        parser.add_argument("--grep", metavar="WORDS", help="only those that hold all of these words")
        parser.add_argument("--thread", metavar="ID", help="only this message and the replies around it")
        parser.add_argument(
            "-n",
            "--last",
            type=count,
            default=_LAST,
            action=_StoreLast,
            metavar="N",
            help=f"start N back ({_LAST}; with --since or --thread, all)",
        )
        parser.set_defaults(is_last_typed=False)
        parser.add_argument("--no-follow", action="store_true", help="stop at the end of the ledger")

    def run(self, options: Options) -> Report | None:
        address = str(parse_address(options.address)) if options.address else None
        view = {"address": address, "since": options.since, "words": options.grep, "thread": options.thread}
        last = None if (options.since or options.thread) and not options.is_last_typed else options.last
        messages = _messages(_open_feed(), view, last, follow=not options.no_follow)
        if options.no_follow:
            shown = list(messages)
            return Report({"messages": shown}, transcript(shown) or "No messages.")
        with until_reader_goes():
            for message in messages:
                say(json.dumps(message) if options.json else transcript([message]) + "\n")
        return None


def _open_feed() -> Feed:
    folder = data_folder()
    if is_away_from_hub(folder):
        return functools.partial(call_daemon_as_operator, folder, "tail")
    set_up_django()
    from transit_site.commands import ledger

    return ledger.open_feed()


def _messages(feed: Feed, view: Json, last: int | None, follow: bool) -> Iterator[Json]:
    page = feed({"view": view, "last": last})
    if "reply_cursor" not in page:
        feed = _narrowing_here(feed, view)
        page = feed({"last": last})
    yield from page["messages"]
    while follow or page["more"]:
        time.sleep(0 if page["more"] else _PAUSE_SECONDS)
        cursors = {"after": page["cursor"], "after_reply": page.get("reply_cursor")}
        read_on = functools.partial(feed, {"view": view, **cursors})
        page = outlasting_outages(read_on) if follow else read_on()
        yield from page["messages"]


def _narrowing_here(feed: Feed, view: Json) -> Feed:
    """An older hub gives every message, so the address narrows them here."""
    if any(view[name] is not None for name in ("since", "words", "thread")):
        raise invalid("--since, --grep and --thread need a newer hub; have Transit upgraded there.")

    def involves(message: Json) -> bool:
        parties = (message["from"], message["to"])
        return view["address"] in (None, *parties, *(party.partition("@")[0] for party in parties))

    def narrowed(request: Json) -> Json:
        page = feed(request)
        return page | {"messages": list(filter(involves, page["messages"]))}

    return narrowed
