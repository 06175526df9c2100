"""What a command shows: tables and sentences for people, one JSON object for programs."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mesh.protocol.addresses import SYSTEM
from mesh.protocol.errors import TransitError
from mesh.protocol.text import one_line, printable


class Table(NamedTuple):
    rows: Sequence[dict[str, Any]]
    columns: Sequence[str]
    when_empty: str


class Report:
    def __init__(self, data: dict[str, Any], *parts: str | Table, status: int = 0) -> None:
        self.data, self.parts, self.status = data, parts, status

    def show(self, as_json: bool) -> None:
        if as_json:
            say(json.dumps(self.data))
            return
        for part in self.parts:
            if isinstance(part, str):
                say(part)
            elif part.rows:
                _show_table(part)
            else:
                say(part.when_empty)


def say(text: str) -> None:
    with _writing():
        print(printable(text), flush=True)


def warn(text: str) -> None:
    with contextlib.suppress(OSError):  # Whoever wants only the output may have closed this.
        print(printable(text), file=sys.stderr, flush=True)


def clear_screen() -> None:
    with _writing():
        print("\x1b[H\x1b[2J", end="")


def _drop_output() -> None:
    """Points stdout at /dev/null, so that the flush at exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        _drop_output()
        if isinstance(failure, BrokenPipeError):
            raise
        message = f"The output was lost ({failure.strerror}), but the work may be done; check before you repeat it."
        raise TransitError("internal", message) from None


def transcript(entries: Sequence[dict[str, Any]]) -> str:
    """Messages for a person to read. Bodies are indented, so that none can pass for a heading."""
    blocks = []
    for entry in entries:
        heading = f"{entry['ts']}  {entry['from']} → {entry['to']}  ({', '.join(_remarks(entry))})"
        body = "(erased)" if entry["body"] is None else entry["body"]
        lines = printable(body).splitlines() + file_lines(entry)
        blocks.append("\n".join([heading, *(f"    {line}" for line in lines)]))
    return "\n\n".join(blocks)


def _remarks(entry: dict[str, Any]) -> Iterator[str]:
    yield entry["id"]
    if entry.get("reply_by"):
        yield f"a request until {entry['reply_by']}"
    if entry["reply_to"] and entry["from"] == SYSTEM:
        yield f"about {entry['reply_to']}"
    elif entry["reply_to"]:
        yield f"{'answering' if entry.get('final', True) else 'a progress note on'} {entry['reply_to']}"


def file_lines(entry: dict[str, Any]) -> list[str]:
    """An older hub gives only the ids, and so does any hub for what has been erased."""
    described = {
        file["attachment_id"]: f": {one_line(file['filename'])}, {file['size']:,} bytes"
        for file in entry.get("files", [])
    }
    return [f"[attachment {id}{described.get(id, '')}]" for id in entry["attachments"]]


def _show_table(table: Table) -> None:
    # Imported here, because it takes longer to load than `transit send` takes to run.
    import rich.console
    import rich.table
    import rich.text

    grid = rich.table.Table(box=None, pad_edge=False)
    for column in table.columns:
        grid.add_column(column.upper().replace("_", " "), overflow="fold")
    for row in table.rows:
        grid.add_row(*(rich.text.Text(_cell(row.get(column))) for column in table.columns))
    with _writing():
        rich.console.Console(width=None if sys.stdout.isatty() else 10_000).print(grid)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return "-" if value in (None, "") else one_line(printable(str(value)))


class Failure(Report):
    def __init__(self, error: TransitError, data: dict[str, Any], *lines: str) -> None:
        super().__init__({"error": error.as_dict(), **data}, *lines, status=1)
        self._message = error.message

    def show(self, as_json: bool) -> None:
        super().show(as_json)
        warn(one_line(self._message))
