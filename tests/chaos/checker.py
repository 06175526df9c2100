"""Compares what was acknowledged with what the ledger holds and what arrived."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

ENTRIES = """
SELECT m.uid, m.kind, m.body, m.room_id, m.room_seq, a.address, d.seq, d.state, d.reason, a.last_seq
FROM mesh_message m LEFT JOIN mesh_delivery d ON d.message_id = m.id LEFT JOIN mesh_agent a ON a.id = d.agent_id"""
SETTLEMENTS = "SELECT m.uid, s.reply, s.post FROM mesh_settlement s JOIN mesh_message m ON m.id = s.message_id"


class Entry(NamedTuple):
    id: str
    kind: str
    body: str
    room: int | None
    room_seq: int | None
    recipient: str | None
    seq: int | None
    state: str | None
    reason: str | None
    last_seq: int | None


def check(query, load, posts):
    """The broken promises, by kind, each with its evidence."""
    entries = [Entry(*row) for row in query(ENTRIES)]
    arrivals = {player.address: list(player.arrivals) for player in (*load.agents, *load.guests)}
    broken = defaultdict(list)
    for kind, evidence in (
        *_streams(load.streams, entries, arrivals),
        *_duplicates(entries, arrivals),
        *_numbers(entries, arrivals, [guest.address for guest in load.guests]),
        *_replies(entries, query(SETTLEMENTS), load.replies, posts),
    ):
        broken[kind].append(evidence)
    return dict(broken)


def _first(arrivals):
    return list({arrival.id: arrival for arrival in arrivals}.values())


def _streams(streams, entries, arrivals):
    filed = {(entry.id, entry.recipient): entry for entry in entries}
    places = {who: {each.id: place for place, each in enumerate(_first(got))} for who, got in arrivals.items()}
    for stream in streams:
        for recipient in stream.recipients:
            numbers, turns = [], []
            for id, body in stream.acknowledged:
                entry = filed.get((id, recipient))
                if not entry or entry.body != body or entry.state == "dead":
                    yield "lost", f"{id} ({body}) is not in the inbox of {recipient}: {entry}"
                    continue
                numbers.append((entry.seq, id))
                if id in places[recipient]:
                    turns.append((places[recipient][id], id))
                elif not _needs_no_push(entry):
                    yield "lost", f"{id} ({body}) never reached {recipient}: {entry}"
            for what, order in (("numbered", numbers), ("first injected", turns)):
                for earlier, later in pairwise(order):
                    if earlier >= later:
                        yield "out of order", f"{stream.name}: {later[1]} was {what} before {earlier[1]} at {recipient}"


def _needs_no_push(entry):
    """A notice was pushed in place of the post, or another member of the room settled the delivery first."""
    return entry.reason == "room.backlog" or (entry.kind == "channel" and entry.state in ("replied", "handled"))


def _duplicates(entries, arrivals):
    ids = defaultdict(set)
    for each in (*entries, *(arrival for got in arrivals.values() for arrival in got)):
        if each.kind in ("dm", "room", "channel"):
            ids[each.body].add(each.id)
    for body, found in ids.items():
        if len(found) > 1:
            yield "twice", f"{body!r} has the ids {sorted(found)}"


def _numbers(entries, arrivals, guests):
    counted = defaultdict(list)
    for entry in entries:
        if entry.recipient:
            counted[f"the inbox of {entry.recipient}"].append(entry.seq)
    for room, number, _ in {(e.room, e.room_seq, e.id) for e in entries if e.room_seq}:
        counted[f"room {room}"].append(number)
    for guest in guests:
        counted[f"what {guest} read"] = [arrival.number for arrival in arrivals[guest]]
    for where, numbers in counted.items():
        if wrong := [due for due, number in enumerate(sorted(numbers), 1) if number != due]:
            yield "gap", f"{where} has no number {wrong[0]}, or the one before it twice"
    for who, got in arrivals.items():
        for earlier, later in pairwise(each for each in _first(got) if each.kind == "room"):
            if earlier.number >= later.number:
                yield "out of order", f"{who} was shown post {earlier.number} before post {later.number}"


def _replies(entries, settlements, told, posts):
    made = Counter(post["delivery_id"] for post in posts)
    texts = defaultdict(set)
    for id, text in (*told, *((post["delivery_id"], post["message"]) for post in posts), *(s[:2] for s in settlements)):
        texts[id].add(text)
    for id, found in texts.items():
        if len(found) > 1 or made[id] > 1:
            yield "second reply", f"{id} was posted {made[id]} times, with the replies {sorted(found)}"
    outcomes = {id: post for id, _, post in settlements}
    for id in {entry.id for entry in entries if entry.kind == "channel"}:
        if outcomes.get(id) != "uncertain" and not (outcomes.get(id) == "posted" and made[id]):
            yield "lost", f"the reply to {id} is {outcomes.get(id)}, and was posted {made[id]} times"
