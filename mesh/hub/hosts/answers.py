"""Reads a daemon's answer to a call of the hub's."""

from typing import Any

import msgspec

from mesh.protocol.errors import invalid
from mesh.protocol.sockets.wire import Word
from mesh.protocol.text import label


class Answer(msgspec.Struct):
    id: Word
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None


def read_answer(params: dict[str, Any]) -> Answer:
    try:
        return msgspec.convert(params, Answer)
    except msgspec.ValidationError as problem:
        raise invalid(f"The answer is malformed ({label(str(problem))}); correct it.") from None
