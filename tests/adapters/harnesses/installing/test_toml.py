import tomllib

from hypothesis import given
from hypothesis import strategies as st

from adapters.harnesses.installing import toml

TOP = ["model = 'm'  # which\n", "# a note\n", "\n", "ui.theme = 'dark'\n", 'text = """\n[servers.transit]\n"""\n']
SERVERS = [
    ("", ""),
    ("servers.a = { command = 'a' }\n", ""),
    ("servers = { a = { command = 'a' } } # inline\n", ""),
    ("servers.a.command = 'a'\n", ""),
    ("", "[servers]\na = { command = 'a' }\n"),
    ("", "# about a\n[ servers . 'a' ] # here\ncommand = 'a'\n"),
]
TABLES = ["# about b\n[b]\nlist = [\n  [1],\n]\n", "\n[[c]]\nx = 1\n[[c]]\nx = 2\n", '[p."/a b"]\n  t = 1\n# last\n']


@given(
    st.lists(st.sampled_from(TOP), unique=True),
    st.sampled_from(SERVERS),
    st.lists(st.sampled_from(TABLES), unique=True),
    st.text(max_size=8),
    st.randoms(use_true_random=True),
)
def test_a_table_comes_and_goes_and_every_comment_stays(top, servers, tables, path, random):
    text = "".join([*top, servers[0], *random.sample([*tables, servers[1]], len(tables) + 1)])
    before, server = tomllib.loads(text), {"command": path, "env": {"DIR": path}}
    if "servers" in before:
        keys, value, expected = ("servers", "transit"), server, before["servers"] | {"transit": server}
    else:
        keys, value, expected = ("servers",), {"transit": server}, {"transit": server}
    added = toml.put(text, keys, value)
    assert tomllib.loads(added) == before | {"servers": expected}
    removed = toml.drop(added, keys)
    assert tomllib.loads(removed) == before
    for comment in (line[line.index("#") :] for line in text.splitlines() if "#" in line):
        assert comment in added
        assert comment in removed


def test_an_item_joins_a_list_and_leaves_it():
    text = 'allow = [\n  "ls", # mine\n]\n'
    added = toml.put(text, ("allow", 1), "transit")
    assert tomllib.loads(added) == {"allow": ["ls", "transit"]}
    assert toml.drop(added, ("allow", 1)) == text
