"""JSON frames with their type in `t`: what the three socket protocols have in common."""

import functools
import json
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from mesh.protocol import limits
from mesh.protocol.sockets import broken_json

_BATCH_OPENING, _BATCH_CLOSING = b'{"t":"batch","frames":[', b"]}"
_BATCH_ROOM = limits.BATCH_BYTES - len(_BATCH_OPENING) - len(_BATCH_CLOSING)
_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)


class Frame(msgspec.Struct, tag_field="t", omit_defaults=True):
    """Unknown fields are ignored."""


class Ping(Frame, tag="ping"):
    pass


class Pong(Frame, tag="pong"):
    pass


class Malformed(Frame, tag="malformed"):
    """Stands for a frame that could not be read, so that its sender can be told."""

    kind: str
    problem: str
    fields: dict[str, Any]


class Vocabulary:
    """The frames that one side of a protocol understands.

    With `mends_text`, text that is not valid Unicode is mended and not refused. That suits titles, but not messages.
    """

    def __init__(self, *types: type[Frame], mends_text: bool = False) -> None:
        self._mends_text = mends_text
        self._types = {kind.__struct_config__.tag: kind for kind in types}
        self._decoder = _decoder_for(types) if types else None

    def decode(self, data: str | bytes) -> list[Frame]:
        """The known frames in a line or batch. One that is wrong spoils no other."""
        try:
            if self._decoder:
                frame = self._decoder.decode(data)
                return getattr(frame, "frames", [frame])
        except _UNREADABLE:
            pass  # something in it is unknown, null or wrong
        try:
            value = msgspec.json.decode(data)
        except _UNREADABLE:
            return self._decode_broken(data)
        return self._read_all(_unbatched(value))

    def _decode_broken(self, data: str | bytes) -> list[Frame]:
        """Finds out which frame is at fault, and keeps enough of it that its sender can be answered."""
        if len(data) > limits.FRAME_BYTES:
            return [_malformed(data, "it is over 1 MiB")]
        try:
            if self._mends_text:
                return self._read_all(_unbatched(json.loads(broken_json.mended_text(data))))
            text = data if isinstance(data, str) else data.decode(errors="surrogateescape")
            items = [json.dumps(item) for item in _unbatched(json.loads(text))]
        except _UNREADABLE:
            return [_malformed(data, "it is not JSON, or too deeply nested, or holds a number that is too long")]
        return [frame for item in items if (frame := self._read_strictly(item))]

    def _read_strictly(self, item: str) -> Frame | None:
        try:
            return self._read(msgspec.json.decode(item))
        except _UNREADABLE:
            return _malformed(item, "it holds a number that is not finite, or text that is not valid Unicode")

    def _read_all(self, items: list[object]) -> list[Frame]:
        return [frame for item in items if (frame := self._read(item))]

    def _read(self, fields: object) -> Frame | None:
        if not isinstance(fields, dict) or not isinstance(kind := fields.get("t"), str):
            return Malformed("", "not an object with a type", {})
        if kind not in self._types:
            return None
        try:
            return msgspec.convert({k: v for k, v in fields.items() if v is not None}, self._types[kind])
        except msgspec.ValidationError as problem:
            return Malformed(kind, str(problem), fields)


def _unbatched(value: object) -> list[object]:
    if isinstance(value, dict) and value.get("t") == "batch" and isinstance(value.get("frames"), list):
        return value["frames"]
    return [value]


def _malformed(data: str | bytes, problem: str) -> Malformed:
    fields = broken_json.outer_members(data)
    return Malformed(str(fields.get("t", "")), problem, fields)


def _decoder_for(types: Iterable[type[Frame]]) -> msgspec.json.Decoder[Any]:
    known: Any = functools.reduce(operator.or_, types)
    batch = msgspec.defstruct("Batch", [("frames", list[known])], bases=(Frame,), tag="batch")
    return msgspec.json.Decoder(known | batch)


encode = msgspec.json.Encoder().encode


def pack(frames: Iterable[Frame], batching: bool) -> Iterator[bytes]:
    """The frames in order, with small ones joined in batches. A large one goes by itself."""
    batch: list[bytes] = []
    size = 0
    for data in map(encode, frames):
        if batch and (not batching or size + len(data) > _BATCH_ROOM):
            yield _join(batch)
            batch, size = [], 0
        batch.append(data)
        size += len(data) + 1
    if batch:
        yield _join(batch)


def _join(batch: list[bytes]) -> bytes:
    return batch[0] if len(batch) == 1 else _BATCH_OPENING + b",".join(batch) + _BATCH_CLOSING
