"""A command that fails, and still has findings to show."""

import sys
from typing import Any

from mesh.client.output import Report
from mesh.protocol.errors import TransitError
from mesh.protocol.text import one_line


class Failure(Report):
    def __init__(self, error: TransitError, data: dict[str, Any], *lines: str) -> None:
        super().__init__({"error": error.as_dict(), **data}, *lines, failed=True)
        self._message = error.message

    def show(self, as_json: bool) -> None:
        super().show(as_json)
        print(one_line(self._message), file=sys.stderr)
