"""Fills a SQLite ledger with a week of past traffic, in bulk: sending a million messages would take too long."""

import contextlib
import itertools
import random
import sqlite3
import subprocess
import sys
import time

COMMON_WORD, RARE_WORD = "build", "zeppelin"  # in every message, and in every 5,000th
ROOM = "archive"

_WEEK = 7 * 24 * 3600
_CHUNK = 50_000  # a running hub gets its turn to write between two chunks
_WORDS = "review branch merge test schema deploy cache index failed passed retry token queue parser release docs"

# Of the messages, one in ten is a room post, one in seven an answer, and one in a thousand a dead letter.
_PLAN = """
CREATE TEMP TABLE plan AS
WITH RECURSIVE numbers(n) AS (SELECT :first UNION ALL SELECT n + 1 FROM numbers WHERE n < :last)
SELECT n, n % 10 = 0 AS posted, n % 1000 = 1 AS dead, :start + (n - :base) * :step AS at,
       s.id AS sender, s.address AS from_address, r.id AS recipient, r.address AS to_address
FROM numbers CROSS JOIN parties s CROSS JOIN parties r WHERE s.place = n % :parties AND r.place = (n + 1) % :parties
"""
_MOMENT = "strftime('%Y-%m-%d %H:%M:%f', {}, 'unixepoch')".format
_MESSAGES = {
    "id": "n",
    "uid": "printf('tx_%012x', n)",
    "kind": "iif(posted, 'room', 'dm')",
    "sender_id": "sender",
    "from_address": "from_address",
    "to_address": f"iif(posted, '#{ROOM}', to_address)",
    "body": f"(SELECT text FROM phrases WHERE place = n % 997) || iif(n % 5000 = 2, ' {RARE_WORD}', '')",
    "reply_to": "iif(n % 7 = 0, printf('tx_%012x', n - 1), NULL)",
    "key": "printf('00000000-0000-7000-8000-%012x', n)",
    "sent_at": _MOMENT("at"),
    "created_at": _MOMENT("at"),
    "chat_id": "iif(posted, 'room-' || :room, printf('pair-%d-%d', min(sender, recipient), max(sender, recipient)))",
    "room_id": "iif(posted, :room, NULL)",
    "room_seq": "iif(posted, (SELECT last_seq FROM mesh_room WHERE id = :room) + n / 10 - (:first - 1) / 10, NULL)",
}
_DELIVERIES = {
    "message_id": "n",
    "agent_id": "recipient",
    "seq": "(SELECT last_seq FROM mesh_agent WHERE id = recipient) + (n - :first) / :parties + 1",
    "state": "iif(dead, 'dead', 'injected')",
    "reason": "iif(dead, 'too_many_attempts', '')",
    "injections": "NOT dead",
    "queued_at": _MOMENT("at"),
    "injected_at": f"iif(dead, NULL, {_MOMENT('at + 0.002 + n % 13 * 0.001')})",
    "closed_at": _MOMENT("at + 0.02"),
}
_COUNTERS = (
    "UPDATE mesh_agent SET last_seq = (SELECT ifnull(max(seq), 0) FROM mesh_delivery WHERE agent_id = mesh_agent.id)",
    "UPDATE mesh_room SET last_seq = (SELECT ifnull(max(room_seq), 0) FROM mesh_message WHERE room_id = mesh_room.id)",
)
# One message in 70 is a request that the next one answers, and every fifth of those is made for the one before.
_REQUESTS = {
    "id": "m.id / 70 + 1",
    "message_id": "m.id",
    "asker_id": "m.sender_id",
    "recipient_id": "d.agent_id",
    "parent_id": "iif(m.id % 350 = 76, m.id / 70, NULL)",
    "state": "'answered'",
    "answer_id": "m.id + 1",
    "opened_at": "m.created_at",
    "closed_at": "datetime(m.created_at, '+1 second')",
}
_ASKING = "FROM mesh_message m JOIN mesh_delivery d ON d.message_id = m.id WHERE m.id % 70 = 6 AND m.id < :last"
# One request in 20 expires. Open ones do not pile up with the years, so each ledger has 50.
_FATES = (
    "UPDATE mesh_message SET reply_by = datetime(created_at, '+8 days')"
    " WHERE id IN (SELECT message_id FROM mesh_request)",
    "UPDATE mesh_request SET state = 'expired', answer_id = NULL WHERE id % 20 = 0",
    "UPDATE mesh_request SET state = 'open', answer_id = NULL, closed_at = NULL"
    " WHERE id > (SELECT max(id) - 50 FROM mesh_request)",
)
_CATCH_UP = """
from mesh.ledger.db import search_index
from mesh.ledger.operator import traffic
while traffic.roll_up_some(): pass
search_index.build()
"""


def fill(hub, messages, agent_addresses):
    """Adds closed messages between two or more agents, each writing to the next. Unknown addresses become agents."""
    with _opened(hub) as ledger:
        ledger.executescript("PRAGMA synchronous=OFF; PRAGMA cache_size=-200000; PRAGMA temp_store=MEMORY")
        with ledger:
            ledger.execute("BEGIN IMMEDIATE")  # One that has only read so far cannot wait for the hub's writer.
            room = _prepare(ledger, list(agent_addresses))
        base, step = _last_key(ledger), _WEEK / messages
        shared = {"room": room, "parties": len(agent_addresses), "base": base, "step": step}
        shared["start"] = time.time() - _WEEK - 1
        for done in range(0, messages, _CHUNK):
            with ledger:
                ledger.execute("BEGIN IMMEDIATE")
                first = _last_key(ledger) + 1
                _add(ledger, shared | {"first": first, "last": first + min(_CHUNK, messages - done) - 1})
        ledger.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    # The background task would have kept up, had the messages come over a week.
    run_in_django(hub, _CATCH_UP)


def add_requests(hub):
    """Makes requests of some of the messages that `fill` has added."""
    with _opened(hub) as ledger, ledger:
        ledger.execute("BEGIN IMMEDIATE")
        _insert(ledger, "mesh_request", _REQUESTS, _ASKING, {"last": _last_key(ledger)})
        for statement in _FATES:
            ledger.execute(statement)


def run_in_django(hub, script):
    command = [sys.executable, "-c", f"import django; django.setup()\n{script}"]
    return subprocess.check_output(command, env=hub.env({"DJANGO_SETTINGS_MODULE": "transit_site.settings"}), text=True)


def _opened(hub):
    path = hub.data / "ledger.sqlite3"
    return contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=60))


def _prepare(ledger, addresses):
    ledger.execute("CREATE TEMP TABLE parties (place INTEGER PRIMARY KEY, id, address)")
    ledger.execute("CREATE TEMP TABLE phrases (place INTEGER PRIMARY KEY, text)")
    choose = random.Random(1).choices
    phrases = [(place, " ".join([COMMON_WORD, *choose(_WORDS.split(), k=11)])) for place in range(997)]
    ledger.executemany("INSERT INTO phrases VALUES (?, ?)", phrases)
    agents = [_agent(ledger, address) for address in addresses]
    ledger.executemany("INSERT INTO parties VALUES (?, ?, ?)", zip(itertools.count(), agents, addresses))

    _insert(ledger, "mesh_room", {"name": f"'{ROOM}'", "policy": "'open'"}, verb="INSERT OR IGNORE")
    [room] = ledger.execute("SELECT id FROM mesh_room WHERE name = ? AND deleted_at IS NULL", [ROOM]).fetchone()
    _insert(ledger, "mesh_chat", {"key": f"'room-{room}'", "room_id": room}, verb="INSERT OR IGNORE")
    for first, second in map(sorted, itertools.pairwise([*agents, agents[0]])):
        chat = {"key": f"'pair-{first}-{second}'", "first_id": first, "second_id": second}
        _insert(ledger, "mesh_chat", chat, verb="INSERT OR IGNORE")
    return room


def _agent(ledger, address):
    host = "(SELECT id FROM mesh_host WHERE name = :host AND revoked_at IS NULL)"
    columns = {"uid": ":address", "address": ":address", "kind": "'fleet'", "status": "'offline'", "host_id": host}
    values = {"address": address, "host": address.partition("@")[2]}
    _insert(ledger, "mesh_agent", columns, values=values, verb="INSERT OR IGNORE")
    return ledger.execute("SELECT id FROM mesh_agent WHERE address = ? AND retired_at IS NULL", [address]).fetchone()[0]


def _add(ledger, values):
    ledger.execute(_PLAN, values)
    _insert(ledger, "mesh_message", _MESSAGES, "FROM plan", values)
    _insert(ledger, "mesh_delivery", _DELIVERIES, "FROM plan", values)
    for statement in (*_COUNTERS, "DROP TABLE plan"):
        ledger.execute(statement)


def _insert(ledger, table, expressions, source="", values=(), verb="INSERT"):
    """The required columns that are not given get a blank, a zero or the present time."""
    blanks = {
        name: "datetime('now')" if kind == "datetime" else "''" if kind.lower().startswith(("var", "text")) else "0"
        for _, name, kind, required, _, is_key in ledger.execute(f"PRAGMA table_info({table})")
        if required and not is_key
    }
    columns = blanks | expressions
    names, selected = ", ".join(f'"{name}"' for name in columns), ", ".join(map(str, columns.values()))
    ledger.execute(f"{verb} INTO {table} ({names}) SELECT {selected} {source}", values)


def _last_key(ledger):
    return ledger.execute("SELECT ifnull(max(id), 0) FROM mesh_message").fetchone()[0]
