"""What every command has in common: its arguments, `--json`, and failing in one sentence."""

import argparse
import contextlib
import errno
import math
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from mesh.client.start_up import steady_streams
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, storage_full
from mesh.protocol.text import one_line
from transit_site.commands.output import Report, warn

Options = argparse.Namespace
Action = Callable[[Options], Report | None]

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": limits.DAY}


class UsageError(TransitError):
    def __init__(self, message: str) -> None:
        super().__init__("invalid_argument", message)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON object")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}; see `{self.prog} --help`.")


class Actions:
    """The actions of a command, such as `host add` and `host list`."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._parsers = parser.add_subparsers(metavar="ACTION", required=True, parser_class=Parser)

    def add(self, name: str, action: Action, summary: str) -> argparse.ArgumentParser:
        parser = self._parsers.add_parser(name, help=summary, description=summary)
        parser.set_defaults(action=action)
        return parser


def count(typed: str) -> int:
    """An argument type: a whole number from 0 up."""
    if not typed.strip().isdecimal() or len(typed) > 15:
        raise argparse.ArgumentTypeError("it must be a whole number from 0 up")
    return int(typed)


def duration(typed: str) -> int:
    """An argument type: a time such as 90, 90s, 10m, 2h or 7d, in whole seconds."""
    parts = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([smhd]?)", typed.strip().lower())
    if not parts or not float(parts[1]):
        raise argparse.ArgumentTypeError("it must be a time above 0, such as 90, 90s, 10m or 2h")
    return math.ceil(round(float(parts[1]) * _UNIT_SECONDS[parts[2] or "s"], 9))


def reply_time(typed: str) -> int:
    """An argument type: how long a request may wait for its answer."""
    if (seconds := duration(typed)) > limits.REPLY_SECONDS_MAX:
        raise argparse.ArgumentTypeError(f"a request waits at most {limits.REPLY_SECONDS_MAX // limits.DAY} days")
    return seconds


class CliCommand:
    """A command that either overrides `run` or declares `Actions`. Its docstring is its description."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        pass

    def run(self, options: Options) -> Report | None:
        return options.action(options)

    def main(self, name: str, arguments: Sequence[str]) -> int:
        parser = Parser(prog=f"transit {name}", description=self.__doc__)
        self.add_arguments(parser)
        options = _parse(parser, arguments)
        report = self.run(options)
        if report:
            report.show(options.json)
        return report.status if report else 0


def _parse(parser: Parser, arguments: Sequence[str]) -> Options:
    options = Options(json=False)
    if any("\udc80" <= character <= "\udcff" for argument in arguments for character in argument):
        raise UsageError("An argument is not valid UTF-8; check your terminal's encoding.")
    if parser._subparsers:
        return parser.parse_args(arguments, options)
    # Without this, an option between two positional arguments would end them.
    return parser.parse_intermixed_args(arguments, options)


def exit_status(work: Callable[[], int], arguments: Sequence[str]) -> int:
    """Runs a command, and turns any failure into one sentence and a status."""
    steady_streams()
    try:
        return work()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 1
    except Exception as failure:
        if os.environ.get("TRANSIT_TRACEBACK"):
            raise
        error = _explain(failure)
    warn(one_line(error.message))
    if "--json" in arguments:
        with contextlib.suppress(BrokenPipeError, TransitError):  # standard error has said it
            Report({"error": error.as_dict()}).show(as_json=True)
    return 2 if isinstance(error, UsageError) else 1


def _explain(failure: Exception) -> TransitError:
    if isinstance(failure, TransitError):
        return failure
    if isinstance(failure, OSError) and failure.errno in (errno.ENOSPC, errno.EDQUOT):
        return storage_full("this machine")
    if isinstance(failure, OSError) and failure.filename:
        return TransitError("not_set_up", f"Cannot use {failure.filename} ({failure.strerror}); check the path.")
    if isinstance(failure, FileNotFoundError) and _has_lost_its_folder():
        return TransitError("not_found", "The current folder has been deleted; change to one that exists.")
    problem = f"{type(failure).__name__}: {failure}"
    return TransitError("internal", f"Unexpected failure ({problem}); run it with TRANSIT_TRACEBACK=1 to see where.")


def _has_lost_its_folder() -> bool:
    try:
        os.getcwd()  # noqa: PTH109
    except FileNotFoundError:
        return True
    return False
