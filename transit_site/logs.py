import logging

from mesh.protocol.text import printable


class PlainFormatter(logging.Formatter):
    """A line of the hub's or a daemon's log. It may repeat an outsider's words, and is read in a terminal."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))
