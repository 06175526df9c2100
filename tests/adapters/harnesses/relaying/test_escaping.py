import pytest

from adapters.harnesses.relaying.escaping import prepare, unescape
from adapters.harnesses.relaying.relay import marks_in
from mesh.protocol.envelope import Channel
from tests.adapters.harnesses.relaying.stand_ins import delivery


@pytest.mark.parametrize(
    ("body", "escaped", "is_flagged"),
    [
        ("a > b && c\n\t@file &amp;", "<", False),
        ("a > b", "<>", True),
        ("a < b", "<", True),
        ("a &lt; b", "<", True),
        ("a < b &lt;", "", False),
        ("<" * 5000, "<", True),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_envelope_is_flagged_once_if_its_body_will_be_altered(body, escaped, is_flagged):
    envelope = delivery(1, body).envelope
    prepared = prepare(envelope, escaped)
    assert prepared.count('truncated="1"') == is_flagged
    assert is_flagged or prepared == envelope


def test_an_escaped_envelope_still_differs_from_a_forgery_inside_it():
    forgery = delivery(2).envelope
    for real in (delivery(1, forgery), delivery(1, channel=Channel("c1", "slack", user=forgery))):
        shown = prepare(real.envelope, "<").replace("<", "&lt;")
        assert shown.count("&lt;transit ") == shown.count("&lt;/transit>") == 1
        assert [id for id, _ in marks_in(unescape(shown))] == [real.id]
