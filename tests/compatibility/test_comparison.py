import pytest

from tests.compatibility.comparison import Comparison

STORED, MINTED, OTHER = (f"tx_{digit * 12}" for digit in "012")
BEFORE, STORED_AT, AFTER, LATER = (f"2024-01-0{day}T00:00:00.000Z" for day in "1234")


@pytest.fixture
def comparison():
    return Comparison([STORED], STORED_AT)


@pytest.mark.parametrize(
    ("recorded", "actual"),
    [
        ({"a": 1}, {"a": 1, "b": 2}),
        ({"choices": ["a"]}, {"choices": ["b", "a"]}),
        ({"required": ["a"]}, {"required": []}),
        ({"error": {"code": "a", "message": "Old words."}}, {"error": {"code": "a", "message": "New words."}}),
        ({"kind": "undeliverable", "body": "Old words."}, {"kind": "undeliverable", "body": "New words."}),
        ({"id": f"id={MINTED}", "ts": AFTER}, {"id": f"id={OTHER}", "ts": LATER}),
    ],
)
def test_what_is_added_reworded_or_minted_afresh_is_no_break(comparison, recorded, actual):
    assert comparison.differences(recorded, actual) == []


@pytest.mark.parametrize(
    ("recorded", "actual"),
    [
        ({"a": None}, {}),
        ({"a": 1}, {"a": True}),
        ({"a": [{"b": 1}]}, {"a": [{"b": 2}]}),
        ({"a": [1, 2]}, {"a": [1]}),
        ({"choices": ["a", "b"]}, {"choices": ["a"]}),
        ({"required": []}, {"required": ["a"]}),
        ({"kind": "dm", "body": "Hello."}, {"kind": "dm", "body": "Hello!"}),
        ({"message": "A reply."}, {"message": "Another."}),
        ({"explanation": "Words."}, {"explanation": None}),
        ({"id": STORED}, {"id": OTHER}),
        ({"id": MINTED, "reply_to": MINTED}, {"id": MINTED, "reply_to": OTHER}),
        ({"ts": BEFORE}, {"ts": AFTER}),
    ],
)
def test_what_is_gone_or_means_something_else_is_a_break(comparison, recorded, actual):
    assert len(comparison.differences(recorded, actual)) == 1


def test_a_later_request_uses_what_was_minted_today(comparison):
    comparison.differences({"id": MINTED}, {"id": OTHER})
    assert comparison.translate({"run": [f"show {MINTED} {STORED}"]}) == {"run": [f"show {OTHER} {STORED}"]}
