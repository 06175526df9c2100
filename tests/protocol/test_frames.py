import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mesh.protocol import frames, limits, wire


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


@given(st.lists(st.integers(0, 65_536), max_size=12), st.booleans())
def test_packing_keeps_the_order_and_the_size_limit(sizes, batching):
    sends = [wire.Send(f"tx_{n}", "a@b", "c@d", "\x01" * size) for n, size in enumerate(sizes)]
    packed = list(frames.pack(sends, batching))
    assert [frame for data in packed for frame in wire.UP.decode(data)] == sends
    assert all(len(data) <= limits.FRAME_BYTES for data in packed)
    assert batching or len(packed) == len(sends)
