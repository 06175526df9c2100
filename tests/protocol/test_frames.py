import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mesh.protocol import limits
from mesh.protocol.sockets import agent, frames, local, wire
from tests.support.strategies import BROKEN_JSON, json_texts


def test_unknown_types_and_fields_are_ignored():
    assert wire.UP.decode('{"t": "from_the_future"}') == []
    assert wire.UP.decode('{"t": "hello", "proto": 1, "colour": "red", "host": null}') == [wire.Hello(1)]


@pytest.mark.parametrize("junk", [b"", b"\xff\xfe", b"[]", b'{"t": 5}', b"[" * 200_000, b'{"t": "\\ud800"}'])
def test_junk_is_one_malformed_frame(junk):
    assert [type(frame) for frame in wire.UP.decode(junk)] == [frames.Malformed]


def test_a_wrong_frame_spoils_no_other_in_its_batch():
    batch = {"t": "batch", "frames": [{"t": "pong"}, {"t": "send", "id": "tx_1"}, 7, {"t": "pong"}]}
    first, bad_send, _, last = wire.UP.decode(json.dumps(batch))
    assert (first, last, bad_send.kind, bad_send.fields["id"]) == (frames.Pong(), frames.Pong(), "send", "tx_1")


@pytest.mark.parametrize("value", BROKEN_JSON.values(), ids=BROKEN_JSON)
def test_a_frame_that_cannot_be_read_keeps_what_is_needed_to_answer_it(value):
    [frame] = local.FROM_CLIENT.decode(b'{"params": {"rid": 1, "x": %s}, "t": "call", "rid": "mine"}' % value)
    assert (type(frame), frame.kind, frame.fields["rid"]) == (frames.Malformed, "call", "mine")
    frames.encode(frame)


def test_so_does_the_start_of_a_line_that_is_too_long():
    [frame] = local.FROM_CLIENT.decode(b'{"t": "call", "rid": 7, "params": {"x": "' + b"x" * limits.FRAME_BYTES)
    assert (frame.fields["rid"], frame.problem) == (7, "it is over 1 MiB")


@pytest.mark.parametrize("name", ["too large", "not a number", "half a pair", "not UTF-8"])
def test_a_value_that_strict_json_lacks_spoils_no_other_frame_in_its_batch(name):
    rpc = b'{"t": "rpc", "rid": 3, "method": "x", "params": {"x": %s}}' % BROKEN_JSON[name]
    bad, good = wire.UP.decode(b'{"t": "batch", "frames": [%s, {"t": "pong"}]}' % rpc)
    assert (bad.kind, bad.fields["rid"], good) == ("rpc", 3, frames.Pong())


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (rb"cut \ud83d", "cut \ufffd"),
        (rb"\uDCE9t\ud83d\ude00\ud83d\ud83d", "\ufffdt😀\ufffd\ufffd"),
        (b"caf\xe9 \\\\ud800", "caf\ufffd \\ud800"),
    ],
)
def test_an_adapters_text_is_mended(written, read):
    [frame] = agent.FROM_ADAPTER.decode(b'{"t": "status", "status": "idle", "title": "%s"}' % written)
    assert frame.title == read


@given(json_texts, st.integers(0, 200), st.binary(max_size=4), st.integers(0, 4))
def test_no_damage_to_a_line_makes_a_parser_fail(value, position, inserted, dropped):
    for vocabulary, line in (
        (local.FROM_CLIENT, b'{"t": "call", "rid": "\\u00e9", "method": "whoami", "params": {"x": %s}}' % value),
        (agent.FROM_ADAPTER, b'{"t": "batch", "frames": [{"t": "status", "status": "idle", "title": %s}]}' % value),
    ):
        for frame in vocabulary.decode(line[:position] + inserted + line[position + dropped :]):
            if isinstance(frame, frames.Malformed):
                frames.encode([frame.kind, frame.problem, frame.fields.get("rid")])


@given(st.lists(st.integers(0, 65_536), max_size=12), st.booleans())
def test_packing_keeps_the_order_and_the_size_limit(sizes, batching):
    sends = [wire.Send(f"tx_{n}", "a@b", "c@d", "\x01" * size) for n, size in enumerate(sizes)]
    packed = list(frames.pack(sends, batching))
    assert [frame for data in packed for frame in wire.UP.decode(data)] == sends
    assert all(len(data) <= limits.FRAME_BYTES for data in packed)
    assert batching or len(packed) == len(sends)
