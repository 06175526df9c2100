import argparse
import functools
import sys
import time
from pathlib import Path
from typing import Any

from mesh.client.folder import data_folder
from mesh.client.text_files import read_stream, read_text
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_key
from mesh.protocol.text import check_body
from transit_site.commands.base import Options, UsageError
from transit_site.commands.output import Report
from transit_site.commands.talk.as_caller import CallerCommand


class Send(CallerCommand):
    """Send a message to an agent or a room, as the session that runs this or as the operator."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("to", metavar="TO", help="name@host, a bare name, or '#room'")
        parser.add_argument("message", nargs="?", metavar="MESSAGE", help="without it or --file, standard input")
        parser.add_argument("--file", type=Path, metavar="F", help="send this text file's content")
        parser.add_argument("--attach", type=Path, action="append", metavar="FILE", help="attach it; may be repeated")
        parser.add_argument("--reply-to", metavar="ID", help="the message that this answers")
        parser.add_argument("--message-id", metavar="UUID", help="retry an earlier send without sending it twice")
        super().add_arguments(parser)

    def run(self, options: Options) -> Report:
        key = options.message_id or new_key(time.time())
        arguments = {"to": options.to, "message": _body(options), "reply_to": options.reply_to, "message_id": key}
        if options.attach:
            arguments |= self._attach(options, arguments["message"], key)
        try:
            sent = self.call(options, "send_message", **arguments)
        except TransitError as error:
            raise error.with_key(key) from None
        return Report(sent, f"{sent['id']} to {sent['to']}: {_outcome(sent)}")

    def _attach(self, options: Options, body: str, key: str) -> dict[str, object]:
        from mesh.protocol.addresses import parse_address
        from transit_site.commands.talk.uploads import attach

        parse_address(options.to)  # what can be refused here is, before the files use up time and quota
        body = check_body(body if body.strip() else "Attached: " + ", ".join(path.name for path in options.attach))
        call = functools.partial(self.call, options)
        return {"message": body, "attachments": attach(options.attach, key, call, data_folder())}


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
