import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.harnesses.installing import jsonc

COMMENTS = ['// "x": 1, }\n', "/* ], // */", "/* a\n b */"]
texts = st.text('ab/*",:{}\\\n é😀', max_size=4)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
objects = st.dictionaries(texts, values, max_size=3)


def written(value, random):
    """The value as a person might have typed it."""

    def gap():
        return "".join(random.choices(["", "", " ", "\n", "\n\t", "\r\n  ", *COMMENTS], k=2))

    if isinstance(value, dict):
        members = [f"{json.dumps(key)}{gap()}:{written(item, random)}" for key, item in value.items()]
    elif isinstance(value, list):
        members = [written(item, random) for item in value]
    else:
        return gap() + json.dumps(value, ensure_ascii=False) + gap()
    opener, closer = "{}" if isinstance(value, dict) else "[]"
    trailing = random.choice(["", ","]) if members else ""
    return gap() + opener + ",".join(gap() + member for member in members) + trailing + gap() + closer + gap()


def comments(text):
    return [text.count(comment.strip()) for comment in COMMENTS]


@given(objects, st.lists(values, max_size=2), values, st.randoms(use_true_random=True))
def test_adding_and_removing_keeps_every_other_value_and_comment(mine, items, new, random):
    document = mine | {"list": items}
    text = written(document, random)
    assert jsonc.parse(text) == document
    added = jsonc.put(jsonc.put(text, ("new",), new), ("list", len(items)), new)
    assert jsonc.parse(added) == mine | {"list": [*items, new], "new": new}
    removed = jsonc.drop(jsonc.drop(added, ("new",)), ("list", len(items)))
    assert jsonc.parse(removed) == document
    assert comments(added) == comments(removed) == comments(text)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=4), st.randoms(use_true_random=True))
def test_any_item_can_be_removed(items, random):
    text, index = written(items, random), random.randrange(len(items))
    removed = jsonc.drop(text, (index,))
    assert jsonc.parse(removed) == items[:index] + items[index + 1 :]
    assert comments(removed) == comments(text)


@given(objects, values, st.sampled_from([None, 2, 4, "\t"]))
def test_strict_json_stays_strict_and_returns_to_the_byte(document, new, indent):
    text = json.dumps(document, indent=indent)
    added = jsonc.put(text, ("new",), new)
    assert json.loads(added) == document | {"new": new}
    assert jsonc.drop(added, ("new",)) == text


@given(st.text('{}[]":,01-etrun \\', min_size=1, max_size=8))
def test_it_reads_what_json_reads_and_refuses_the_rest_with_a_value_error(text):
    try:
        expected = json.loads(text)
    except ValueError:
        with suppress(ValueError):
            jsonc.parse(text)
            assert "," in text or not text.strip()
    else:
        assert jsonc.parse(text) == expected


@pytest.mark.parametrize("text", ["{,}", "[1,,]", "{a: 1}", "{'a': 1}", '{"a" 1}', '{"a": "\n"}', "{} {}", "{"])
def test_it_refuses_what_no_harness_reads(text):
    with pytest.raises(ValueError, match="line"):
        jsonc.parse(text)
