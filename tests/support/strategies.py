"""Hypothesis strategies that several tests share."""

import json

from hypothesis import strategies as st

_scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=12)
    | st.sampled_from(["", "\0", "a" * 3000, "%", "'", '"', "\n"])
)
json_values = st.recursive(
    _scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=5,
)

# What JSON parsers disagree on, or give up at.
BROKEN_JSON = {
    "too large": b"1e999",
    "not a number": b"NaN",
    "half a pair": rb'"\ud83d"',
    "not UTF-8": b'"\xff"',
    "too long": b"9" * 5000,
    "too deep": b'[{"rid": 0, "id":' * 3000 + b"0" + b"}]" * 3000,
    "not JSON": b"[yes, no]",
}
AWKWARD_JSON = BROKEN_JSON | {
    "infinite": b"-Infinity",
    "huge": b"9" * 400,
    "deep": b"[" * 300 + b"]" * 300,
    "nearly too deep": b"[" * 960 + b"]" * 960,
    "NUL": rb'"\u0000"',
    "quoted": b'"1e999"',
    "wrong type": b"{}",
}
_any_text = st.text(st.characters(exclude_categories=()), max_size=8)
# JSON as it is written, so that it can hold what no encoder would write.
json_texts = st.recursive(
    st.sampled_from(list(AWKWARD_JSON.values()))
    | (json_values | _any_text).map(lambda each: json.dumps(each).encode()),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: b"[%s]" % b",".join(items))
        | inner.map(lambda item: b'{"a": %s}' % item)
    ),
    max_leaves=3,
)


def holding(fields, name, value):
    """Writes a JSON object whose first member is JSON text already."""
    others = [json.dumps({key: each})[1:-1].encode() for key, each in fields.items() if key != name]
    return b"{%s}" % b", ".join([b'"%s": %s' % (name.encode(), value), *others])
