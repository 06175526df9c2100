import argparse
import sys
import time
from pathlib import Path
from typing import Any

from mesh.client.text_files import read_stream, read_text
from mesh.protocol import guards, limits
from mesh.protocol.addresses import parse_address
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_key
from mesh.protocol.text import check_body
from transit_site.commands.base import Options, UsageError, reply_time
from transit_site.commands.output import Report
from transit_site.commands.talk.as_caller import Caller, CallerCommand, find_caller


class Send(CallerCommand):
    """Send a message to an agent or a room, as the session that runs this, as the operator, or as a guest."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_message_arguments(parser, "name@host, a bare name, or '#room'")
        parser.add_argument("--reply-to", metavar="ID", help="the message that this answers")
        parser.add_argument("--progress", action="store_true", help="with --reply-to: a note, and not yet the answer")
        parser.add_argument(
            "--expect-reply", type=reply_time, metavar="D", help="make it a request, due in D, such as 10m"
        )
        parser.add_argument("--quiet", action="store_true", help="start no turn; it is shown with the next")
        parser.add_argument("--message-id", metavar="UUID", help="retry an earlier send without sending it twice")
        super().add_arguments(parser)

    def run(self, options: Options) -> Report:
        if options.progress and not options.reply_to:
            raise UsageError("A progress note is about a request; give its id with --reply-to.")
        caller = find_caller(options)
        key = options.message_id or new_key(time.time())
        arguments: dict[str, Any] = {"reply_to": options.reply_to}
        # These are left out where they say nothing, since an older daemon or hub does not know them.
        if options.expect_reply:
            arguments["expect_reply_seconds"] = options.expect_reply
        if options.progress:
            arguments["final"] = False
        if options.quiet:
            arguments["wake"] = False
        try:
            sent = caller.call("send_message", **compose(caller, options, key, arguments))
        except TransitError as error:
            raise error.with_key(key) from None
        return Report(sent, f"{sent['id']} to {sent['to']}: {_outcome(sent)}")


def add_message_arguments(parser: argparse.ArgumentParser, recipients: str) -> None:
    parser.add_argument("to", metavar="TO", help=recipients)
    parser.add_argument("message", nargs="?", metavar="MESSAGE", help="without it or --file, standard input")
    parser.add_argument("--file", type=Path, metavar="F", help="send this text file's content")
    parser.add_argument(
        "--attach", type=Path, action="append", metavar="F", help="attach a file, or a folder as a zip; may be repeated"
    )


def compose(caller: Caller, options: Options, key: str, more: dict[str, Any]) -> dict[str, Any]:
    """Gives the arguments of `send_message`, once whatever is to be attached has been uploaded."""
    body = _body(options)
    arguments = {"to": options.to, "message": body, "message_id": key} | more
    if not options.attach:
        return arguments
    from transit_site.commands.talk.files import attach

    # What can be refused here is, before the files use up time and quota.
    guards.check_request(parse_address(options.to), more.get("expect_reply_seconds"), more.get("wake", True))
    body = check_body(body if body.strip() else "Attached: " + ", ".join(path.name or "." for path in options.attach))
    return arguments | {"message": body, "attachments": attach(caller, options.attach, key)}


def _body(options: Options) -> str:
    if options.file and options.message is not None:
        raise UsageError("Give either MESSAGE or --file, not both.")
    if options.file and options.file != Path("-"):
        return read_text(options.file, limits.BODY_BYTES)
    if options.message not in (None, "-"):
        return options.message
    if sys.stdin.isatty():
        if options.attach:
            return ""
        print("Type the message, then press Ctrl-D on a line of its own.", file=sys.stderr)
    return read_stream(sys.stdin.buffer, "The message", limits.BODY_BYTES)


def _outcome(sent: dict[str, Any]) -> str:
    if sent["status"] == "spooled":
        return "spooled; it is safe here, and goes out when the hub is back."
    if sent.get("recipients") == 0:
        return "committed; nobody was told, as no other member is notified of it."
    if sent["recipient_status"] == "offline":
        return "committed; it waits until the recipient is back."
    return f"committed. {sent.get('recipient_note', '')}".strip()
