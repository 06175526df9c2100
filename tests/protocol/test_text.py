import pytest

from mesh.protocol.text import printable, without_controls

WRITING = [
    "שלום, world!\u200f (מה נשמע?)",
    "می\u200cخواهم ۱۲۳\u061c",
    "क्\u200dष ന്\u200d",
    "สวัสดี\u200bครับ",
    "👩\u200d👩\u200d👧 👍🏽 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3 🏳\ufe0f\u200d🌈 🇸🇪",
    "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    "葛\U000e0100 café",
]


@pytest.mark.parametrize("text", WRITING)
def test_real_writing_is_left_alone(text):
    assert printable(text) == text


@pytest.mark.parametrize("control", "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\u2060\ufeff\U000e0041\x1b")
def test_a_control_is_shown_among_any_letters(control):
    assert printable(f"a{control}b ש{control}ל") == "a\ufffdb ש\ufffdל"


@pytest.mark.parametrize("control", "\u200b\u200c\u200d\u200e\u200f\u061c\ufe0f")
def test_what_writing_needs_is_shown_where_none_does(control):
    assert printable(f"rm{control} 1\nשלום") == "rm\ufffd 1\nשלום"


def test_no_text_can_ride_unseen_on_an_emoji():
    assert printable("🙂" + "\U000e0100" * 3) == "🙂\U000e0100\ufffd\ufffd"
    assert printable("🏴" + "\U000e0061" * 20 + "\U000e007f") == "🏴" + "\ufffd" * 21


def test_an_agent_is_given_the_text_as_it_was_written():
    assert without_controls("a\u202eb\u200b") == "a\u202eb\u200b"
