import pytest

from transit_site.commands.base import Parser, duration
from transit_site.commands.talk.ask import Ask


@pytest.mark.parametrize(("typed", "seconds"), [("90", 90), ("90s", 90), ("10m", 600), ("2h", 7200), ("1.1H", 3960)])
def test_a_duration_is_read_as_people_type_it(typed, seconds):
    assert duration(typed) == seconds


def test_ask_waits_ten_minutes_unless_it_is_told_otherwise():
    Ask().add_arguments(parser := Parser())
    assert parser.parse_args(["bob", "Green?"]).timeout == 600
