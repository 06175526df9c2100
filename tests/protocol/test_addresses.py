import contextlib
import re
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mesh.protocol import addresses
from mesh.protocol.addresses import Address, parse_address
from mesh.protocol.errors import TransitError

rest = st.text(string.ascii_lowercase + string.digits + "-", max_size=31)
names = st.builds(str.__add__, st.sampled_from(string.ascii_lowercase), rest)
hosts = st.builds(str.__add__, st.sampled_from(string.ascii_lowercase + string.digits), rest)
spaces = st.sampled_from(["", " ", "\t", "\r\n", "\u00a0"])


@given(names, hosts, spaces, spaces, st.sampled_from(["", "@"]), st.sampled_from([str.upper, str.title, str]))
def test_an_address_as_people_type_it_is_the_clean_one(name, host, before, after, at, case):
    assert parse_address(before + at + case(f"{name}{before}@{host}") + after) == Address(name, host)


@given(st.text() | st.text("@#abZ09 -", max_size=40))
def test_whatever_is_accepted_is_canonical(typed):
    with contextlib.suppress(TransitError):
        address = parse_address(typed)
        assert re.fullmatch(r"#?[a-z][a-z0-9-]{0,31}(@[a-z0-9][a-z0-9-]{0,31})?", str(address))
        assert parse_address(str(address)) == address


@pytest.mark.parametrize(
    "typed", ["", "@", "#", "1a@h", "a@", "a@@h", "a@h@h", "#a@h", "a b@h", "a_b@h", "a" * 33, "é@h", "a\nb@h"]
)
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(TransitError, match="name@host") as refusal:
        parse_address(typed)
    assert refusal.value.code == "invalid_argument"


def test_a_refusal_repeats_only_a_harmless_part_of_the_input():
    with pytest.raises(TransitError) as refusal:
        parse_address("\x1b[2J\n" + "x" * 5000)
    assert len(refusal.value.message) < 200 and refusal.value.message.isprintable()


@pytest.mark.parametrize(
    ("parse", "typed"),
    [(addresses.parse_name, " Operator"), (addresses.parse_name, "transit"), (addresses.parse_host, "GUEST")],
)
def test_reserved_names(parse, typed):
    with pytest.raises(TransitError) as refusal:
        parse(typed)
    assert refusal.value.code == "reserved_name"


@given(st.text() | st.sampled_from(["Build-Box.local", "guest", "transit.lan", "---", "x" * 80]))
def test_any_machine_gets_a_valid_host_name(machine):
    name = addresses.host_name_for(machine)
    assert addresses.parse_host(name) == name


def test_an_automatic_name_avoids_those_taken():
    tried = []
    name = addresses.automatic_name("pi", lambda name: tried.append(name) or len(tried) < 4)
    assert name == tried[3] and re.fullmatch(r"pi-[a-hjkmnp-tv-z2-9]{4}", name)


def test_mentions_are_not_mail_addresses():
    assert addresses.mentions("@Ann, ask (@bob@beta). Mail root@example.com -- @cat-") == {"ann", "bob@beta", "cat"}
