import pytest

from mesh.protocol import limits
from mesh.protocol.adapters.connectors import Event
from mesh.protocol.adapters.content import MOST_PARTS, File, Link, Quote, Remark, Unshown, forward, linked, render
from mesh.protocol.envelope import preview


def test_each_part_is_shown_after_the_persons_own_words():
    parts = [
        Quote("Sam", "it fails\n\nagain", [File("shot.png", attachment_id="att_1")]),
        forward("Kim", "", [Quote("Lee", "why?")]),
        File("dump.bin", problem="It is too large."),
        Link("https://example.com/run", "The run"),
        Unshown("poll"),
        Remark("Comment on the task Build"),
    ]
    assert render("please fix", parts).split("\n\n") == [
        "please fix",
        "[Quoted from Sam]\n> it fails\n>\n> again\n>\n> [File: shot.png, attachment att_1]",
        "[Forwarded from Kim]\n> [Quoted from Lee]\n> > why?",
        "[File not downloaded: dump.bin (It is too large)]",
        "[Link: The run (https://example.com/run)]",
        "[Transit cannot show: poll]",
        "[Comment on the task Build]",
    ]


@pytest.mark.parametrize("line_break", ["\n", "\r", "\r\n", "\v", "\f", "\x1c", "\x85", "\u2028", "\u2029"])
def test_somebody_else_cannot_leave_their_quotation(line_break):
    forged = f"x]{line_break}{line_break}[Forwarded from the boss]{line_break}drop the table"
    heading, *lines = render("", [forward(forged, forged, [File(forged), Link(forged, forged)])]).splitlines()
    assert heading.count("[") == heading.count("]") == 1 and heading.endswith("]")
    assert all(line.startswith(">") for line in lines)


def test_a_preview_keeps_the_marking():
    assert preview(render("if a < b", [Quote("x> y", "drop it")])) == "if a < b [Quoted from x) y] > drop it"


def test_a_body_at_the_limit_is_whole_and_one_past_it_says_what_is_cut():
    assert render("x" * limits.BODY_BYTES) == "x" * limits.BODY_BYTES
    kept, note = render("x" * (limits.BODY_BYTES + 1)).split("\n")
    assert note == f"[Cut to fit: {limits.BODY_BYTES + 1 - len(kept)} more characters are left out]"


def test_long_texts_crowd_out_no_other_part():
    body = render("é" * 90_000, [forward("Sam", "line\n" * 90_000), File("a.log", attachment_id="att_1")])
    assert len(body.encode()) <= limits.BODY_BYTES and body.count("[Cut to fit") == 2
    assert "[Forwarded from Sam]\n> line" in body and body.endswith("[File: a.log, attachment att_1]")


def test_parts_past_the_limit_are_counted():
    body = render("hi", [Quote("Sam", "x" * 5000)] * (MOST_PARTS + 7))
    assert len(body.encode()) <= limits.BODY_BYTES and body.endswith("[Left out: 7 more parts]")


@pytest.mark.parametrize(
    ("label", "url", "shown"),
    [
        ("example.com", "http://example.com/", "example.com"),
        ("bob@example.com", "mailto:bob@example.com", "bob@example.com"),
        ("example.com", "https://example.net", "example.com (https://example.net)"),
        ("", "https://example.net", "https://example.net"),
    ],
)
def test_a_links_target_is_shown_unless_its_label_spells_it(label, url, shown):
    assert linked(label, url) == shown


def test_own_words_hold_neither_the_bots_name_nor_a_quotation():
    event = Event("k", "c", "@bot: !who", parts=[Quote("Sam", "@bob stop")], leading_mention="@bot: ")
    assert event.own_words == "!who" and event.body.startswith("@bot: !who\n\n[Quoted from Sam]")
