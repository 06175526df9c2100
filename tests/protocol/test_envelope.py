import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mesh.protocol.envelope import Channel, Envelope, preview, render_full

TS = "2026-03-04T05:06:07.089Z"
TAGS = ["transit", "transit_full", "reply", "redelivery", "settle"]
FRAME_TAG = re.compile(rf"<\s*/?\s*({'|'.join(TAGS)})(?![\w-])", re.IGNORECASE)
pieces = st.sampled_from(["<", "</", ">", "/>", " ", "\n", "\r\n", '"', "&", "\x1b", "\x85", *TAGS, "TRANSIT", "Reply"])
hostile = st.lists(pieces | st.text(max_size=4), max_size=30).map("".join)


def direct(body, **more):
    return Envelope("ann@alpha", "tx_0000000000aa", TS, "dm", body, **more)


def body_of(envelope):
    return "\n".join(envelope.render().split("\n")[1:-2])


def test_a_direct_message():
    assert direct("two\n  lines", reply_to="tx_0000000000bb").render() == (
        f'<transit from="ann@alpha" id="tx_0000000000aa" ts="{TS}" kind="dm" reply_to="tx_0000000000bb" '
        'schema="transit/1">\ntwo\n  lines\n<reply tool="send_message" to="ann@alpha" reply_to="tx_0000000000aa"/>\n'
        "</transit>"
    )


def test_a_room_post_with_every_attribute_and_a_hint_to_the_room():
    post = Envelope(
        "g@guest", "tx_0000000000aa", TS, "room", "x" * 4001, "ops", 7, "tx_0000000000bb", ["a", "b"], "#ops"
    )
    head, body, hint, _ = post.render().split("\n")
    assert head.endswith(
        'kind="room" room="ops" seq="7" reply_to="tx_0000000000bb" attachments="a,b" truncated="1" schema="transit/1">'
    )
    assert (len(body), hint) == (4000, '<reply tool="send_message" to="#ops" reply_to="tx_0000000000aa"/>')


def test_a_notice_has_no_hint():
    assert Envelope("transit@transit", "tx_0000000000aa", TS, "undeliverable", "Lost.").render().split("\n")[1:] == [
        "Lost.",
        "</transit>",
    ]


@pytest.mark.parametrize(("length", "truncated"), [(4000, False), (4001, True)])
def test_the_cut_counts_code_points(length, truncated):
    envelope = direct("😀" * length)
    assert ('truncated="1"' in envelope.render(), body_of(envelope)) == (truncated, "😀" * 4000)
    assert "😀" * length in envelope.render(clip=None)


def test_other_markup_stays():
    markup = "<b>bold</b> <replying> <transit-map> a < b && c > d"
    assert body_of(direct(markup)) == markup


def test_controls_are_replaced_before_tags_are_looked_for():
    assert (
        body_of(direct("a\r\nb\rc\t\x1b[2J<\x00/transit></Transit>"))
        == "a\nb\ufffdc\t\ufffd[2J<\ufffd/transit>&lt;/Transit>"
    )


@given(hostile)
def test_no_body_can_add_a_tag_to_the_frame(body):
    assert FRAME_TAG.findall(direct(body).render()) == ["transit", "reply", "transit"]
    full = render_full("dlv_0000000000aa", Channel("c", "ingest"), body, status="read", first_read=True, settled=False)
    assert FRAME_TAG.findall(full) == ["transit_full", "settle", "transit_full"]


@given(hostile)
def test_no_body_carries_a_control_character(body):
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", direct(body).render())


@given(st.text(st.characters(categories=["L", "N", "P", "Zs"], exclude_characters="<"), max_size=200))
def test_ordinary_text_is_shown_as_it_is(body):
    assert body_of(direct(body)) == body


@given(hostile, hostile, hostile)
def test_no_value_can_leave_its_attribute_or_the_first_line(conversation, user, body):
    channel = Channel(conversation, "ingest", user, redelivery=1)
    lines = Envelope("alerts", "dlv_0000000000aa", TS, "channel", body, channel=channel).render().splitlines()
    attributes = dict(re.findall(r' (\w+)="([^"<>]*)"', lines[0]))
    assert lines[0] == "<transit" + "".join(f' {key}="{value}"' for key, value in attributes.items()) + ">"
    assert list(attributes) == [
        "from",
        "id",
        "ts",
        "kind",
        "conversation_id",
        "connector",
        "user",
        "redelivery",
        "schema",
    ]
    assert len(html.unescape(attributes["user"])) <= 64
    assert len(lines) == 5


def test_a_preview_is_one_short_line_without_markup():
    assert preview("<p>Disk\n\tis   <b>full</b></p> " + "x" * 200) == ("Disk is full " + "x" * 200)[:100]
    assert preview("<img>  ") == "(no text — attachments or an empty body)"
