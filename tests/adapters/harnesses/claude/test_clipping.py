from hypothesis import given, settings
from hypothesis import strategies as st

from adapters.harnesses.claude.clipping import fit
from adapters.harnesses.claude.routes import Pace
from adapters.harnesses.relaying.relay import mark_of, marks_in
from mesh.protocol.envelope import Channel
from tests.adapters.harnesses.relaying.stand_ins import delivery


def units(text):
    return len(text.encode("utf-16-le")) // 2


def test_an_envelope_that_fits_is_left_alone():
    envelope = delivery(1, "two\n\nparagraphs <&> 🚀").envelope
    assert fit(envelope) == envelope


def test_indentation_that_would_be_lost_is_flagged():
    assert ' truncated="1" schema=' in fit(delivery(1, "if ok:\n    deploy()").envelope)


def test_a_cut_cannot_make_a_tag():
    assert fit(delivery(1, "x" * 481 + "</transitive>").envelope).count("</transit") == 1


def test_a_long_opening_tag_is_folded_and_still_proves_its_delivery():
    long = delivery(1, channel=Channel("c" * 200, "slack", user="&" * 64, redelivery=2))
    assert max(map(units, fit(long.envelope).split("\n"))) <= 500
    assert list(marks_in(fit(long.envelope))) == [(long.id, 2)]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["a", "🚀", "<&"]), st.integers(1, 700)), min_size=1, max_size=20))
def test_any_body_fits_and_is_either_whole_or_flagged(lines):
    sent = delivery(1, body := "\n".join(text * count for text, count in lines))
    event = fit(sent.envelope)
    head, *shown, hint, closing = event.split("\n")
    assert units(event) <= 3000 and max(map(units, event.split("\n"))) <= 500
    assert body.startswith("\n".join(shown))
    assert head.count('truncated="1"') == ("\n".join(shown) != body)
    assert [hint, closing] == sent.envelope.split("\n")[-2:]
    assert list(marks_in(event)) == [mark_of(sent)]


def test_the_pace_allows_a_burst_and_then_one_for_each_interval():
    now = 0
    pace = Pace(burst=3, interval=2, clock=lambda: now)
    assert [pace.take() for _ in range(4)] == [True, True, True, False]
    now = 2
    assert [pace.take() for _ in range(2)] == [True, False]
    now = 100
    assert sum(pace.take() for _ in range(10)) == 3
