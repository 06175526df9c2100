"""Compares what was acknowledged with what the ledger holds and what arrived."""

from collections import Counter, defaultdict
from itertools import pairwise

from tests.chaos import requests
from tests.chaos.ledger import Ledger

_SENT_KINDS = ("dm", "room", "channel")


def check(world, played):
    """The broken promises, by kind, each with its evidence. `played` has the address of each live session."""
    broken = defaultdict(list)
    for kind, evidence in _Checker(world, played).findings():
        broken[kind].append(evidence)
    return dict(broken)


class _Checker:
    def __init__(self, world, played):
        self._ledger, self._played, self._posts = Ledger(world.query), played, world.chat.posts()
        self._world = world
        self._history, self._setbacks, self._players = world.history, world.history.setbacks, world.players
        self._sends = {send.label: send for send in list(world.history.sends)}
        # A temp's transcript goes on in that of the agent that it became.
        self._transcripts = {each: each.arrivals + (each.heir.arrivals if each.heir else []) for each in self._players}
        self._turns = {player: _first_turns(arrivals) for player, arrivals in self._transcripts.items()}

    def findings(self):
        rules = (self._lost, self._twice, self._order, self._gaps, self._replies, self._shared, self._stranded)
        for rule in rules:
            yield from rule()
        yield from requests.findings(self._world, self._ledger)

    def _entry(self, send, recipient):
        """The send's entry in the recipient's inbox, or else its dead letter that reached no inbox."""
        ledger, address = self._ledger, self._ledger.follow(recipient.address)
        entries = ledger.by_label[send.label]
        return next((each for each in entries if not each.inbox or ledger.owner_of(each.inbox) == address), None)

    # Nothing is lost

    def _lost(self):
        for send in self._sends.values():
            if any(not answer.id and not self._may_be_refused(send, answer) for answer in send.answers):
                yield "lost", f"{send} was refused, as if the address led nowhere"
            promises = [answer for answer in send.answers if answer.id]
            if not self._ledger.by_label[send.label]:
                for answer in promises:
                    if not any(setback.may_lose(send, answer) for setback in self._setbacks):
                        yield "lost", f"{answer.id} ({send.label}) was {answer.status}, and is not in the ledger"
            elif promises:
                for recipient in send.recipients:
                    if problem := self._why_undelivered(send, recipient):
                        yield "lost", f"{send} {problem}"

    def _why_undelivered(self, send, recipient):
        entry = self._entry(send, recipient)
        if not entry or entry.body != send.body:
            return f"is not in the inbox of {recipient}: {self._ledger.by_label[send.label]}"
        if entry.state != "dead":
            is_shown = send.label in self._turns[recipient] or _needs_no_push(entry)
            return None if is_shown else f"never reached {recipient}: {entry}"
        if {"deadline": "expect_reply_seconds" in send.options, "called_off": send.is_called_off}.get(entry.reason):
            return None  # The rules of requests say what its sender is told.
        is_deserved = {
            "unwanted": send.label in (recipient.heir or recipient).unwanted,
            "released": bool(recipient.released),
            "no_route": bool(recipient.released)
            or self._history.is_forgotten(send.to)
            or self._was_rejected_late(send, entry),
        }
        if not is_deserved.get(entry.reason):
            return f"was given up: {entry}"
        if send.sender.node and entry.id not in self._ledger.reported_dead:
            return f"is dead, and its sender was not told: {entry}"
        return None

    def _was_rejected_late(self, send, entry):
        """A restored hub rejected it after its sender was told `spooled`, and took a later one before it came again."""
        if not any(answer.status == "spooled" and self._may_be_refused(send, answer) for answer in send.answers):
            return False
        later = [
            each
            for each in self._sends.values()
            if (each.sender, each.recipients) == (send.sender, send.recipients) and each.began > send.began
        ]
        return any(
            other.inbox and other.place < entry.place for each in later for other in self._ledger.by_label[each.label]
        )

    def _may_be_refused(self, send, refusal):
        given = self._history.names.get(send.to)
        released = send.recipients[0].released
        is_released = released and refusal.last_try.ended > released.began
        is_too_new = given and any(setback.may_refuse_name(given, refusal) for setback in self._setbacks)
        return is_released or is_too_new or self._history.is_forgotten(send.to)

    # Nothing comes twice, out of order or with a gap

    def _twice(self):
        ids = defaultdict(set)
        for player in self._players:
            for arrival in player.arrivals:
                ids[arrival.label].add(arrival.id)
        for label, send in self._sends.items():
            stored = {entry.id for entry in self._ledger.by_label[label]}
            known = stored | ids[label] | {answer.id for answer in send.answers if answer.id}
            forgotten = sum(setback.may_forget_key(send) for setback in self._setbacks) if send.answers else 0
            if len(stored) > 1 or len(known) > 1 + forgotten:
                yield "twice", f"{label} has the ids {sorted(known)}, and the ledger has {sorted(stored)}"

    def _order(self):
        numbers, turns = defaultdict(list), defaultdict(list)
        for send in self._sends.values():
            for recipient in send.recipients:
                if (entry := self._entry(send, recipient)) and entry.inbox:
                    numbers[send.stream, recipient, entry.inbox].append((entry.seq, send))
                if send.label in self._turns[recipient] and not self._was_passed_over(send.label, recipient):
                    turns[send.stream, recipient].append((self._turns[recipient][send.label], send))
        for (_, recipient, _), order in numbers.items():
            for send, later in _swapped(order):
                yield "out of order", f"{later} was numbered before {send} at {recipient}"
        for (_, recipient), order in turns.items():
            for send, later in _swapped(order):
                if not self._may_overtake(send, later):
                    yield "out of order", f"{later} was first injected before {send} at {recipient}"
        yield from self._order_of_posts()

    def _was_passed_over(self, label, player):
        """A restore may open what needed no push, being settled, cancelled or behind a notice. It then comes late."""
        entry = label in self._sends and self._entry(self._sends[label], player)
        return bool(entry) and any((label, entry.inbox) in setback.passed_over for setback in self._setbacks)

    def _may_overtake(self, send, later):
        """A daemon keeps the short cut behind only those messages that it knows to be for the same agent."""
        if not (send.is_same_host and send.answers and later.answers):
            return False
        if any(setback.may_overtake(send, later) for setback in self._setbacks):
            return True
        unheard = self._history.unheard.get(send.to)
        if unheard and unheard.overlaps(send.first_try):
            return True
        given = unheard or self._history.names.get(send.to)
        return bool(given) and any(setback.may_hide_name(send, given) for setback in self._setbacks)

    def _order_of_posts(self):
        """A post that a restore took back, and its host sent again, was shown under its earlier number."""
        renumbered = {label for setback in self._setbacks for label in setback.committed}
        for player in self._players:
            shown = (label for label in self._turns[player] if not self._was_passed_over(label, player))
            stored = (self._ledger.by_label[label] for label in shown if label not in renumbered)
            for earlier, later in pairwise(
                entries[0].room_seq for entries in stored if entries and entries[0].room_seq
            ):
                if earlier >= later:
                    yield "out of order", f"{player} was shown post {earlier} before post {later}"

    def _gaps(self):
        """An inbox that was merged into another has given its open entries away."""
        ledger, counted = self._ledger, defaultdict(list)
        for entry in ledger.entries:
            if entry.inbox and not ledger.inboxes[entry.inbox].merged_into:
                counted[f"inbox {entry.inbox}, of {ledger.owner_of(entry.inbox)},"].append(entry.seq)
        for room, number, _ in {(each.room, each.room_seq, each.id) for each in ledger.entries if each.room_seq}:
            counted[f"room {room}"].append(number)
        for where, numbers in counted.items():
            if wrong := [due for due, number in enumerate(sorted(numbers), 1) if number != due]:
                yield "gap", f"{where} has no number {wrong[0]}, or the one before it twice"

    # A channel delivery has one reply

    def _replies(self):
        made = Counter(post["delivery_id"] for post in self._posts)
        posted = [(post["delivery_id"], post["message"]) for post in self._posts]
        texts = defaultdict(set)
        for id, text, *_ in (*self._history.replies, *posted, *self._ledger.settlements):
            texts[id].add(text)
        for id, found in texts.items():
            allowed = 1 + sum(id in setback.settled for setback in self._setbacks)
            if len(found) > allowed or made[id] > allowed:
                yield "second reply", f"{id} was posted {made[id]} times, with the replies {sorted(found)}"
        outcomes = {id: post for id, _, post in self._ledger.settlements}
        for id in {entry.id for entry in self._ledger.entries if entry.kind == "channel"}:
            if outcomes.get(id) != "uncertain" and not (outcomes.get(id) == "posted" and made[id]):
                yield "lost", f"the reply to {id} is {outcomes.get(id)}, and was posted {made[id]} times"

    # No two live agents share an inbox

    def _shared(self):
        holders = defaultdict(list)
        for player in self._players:
            if not player.heir:
                holders[self._ledger.follow(player.address)].append(player)
            for arrival in player.arrivals:
                if arrival.kind in _SENT_KINDS and player not in self._readers(arrival.label):
                    yield "shared inbox", f"{player} was shown {arrival.id} ({arrival.label})"
        for address, players in holders.items():
            if len(players) > 1:
                yield "shared inbox", f"the mail of {players} all goes to {address}"
        for label in self._sends:
            owners = {self._ledger.follow(reader.address) for reader in self._readers(label)}
            for entry in self._ledger.by_label[label]:
                if entry.inbox and (owner := self._ledger.owner_of(entry.inbox)) not in owners:
                    yield "shared inbox", f"{label} is in the inbox of {owner}: {entry}"

    def _readers(self, label):
        recipients = self._sends[label].recipients
        return [*recipients, *(each.heir for each in recipients if each.heir)]

    # No entry waits for an agent that cannot return

    def _stranded(self):
        """Every session that can return has done so by now."""
        ledger = self._ledger
        for entry in ledger.entries:
            inbox = ledger.inboxes.get(entry.inbox)
            if entry.is_open and inbox and inbox.kind == "fleet":
                is_played = not inbox.is_retired and inbox.address in self._played.values()
                yield "left open" if is_played else "stranded", f"{entry} waits for {inbox.address}"
        for player in self._players:
            played, address = self._played.get(player.heir or player), ledger.follow(player.address)
            if played and played != address:
                yield "stranded", f"mail for {player} goes to {address}, but its session is {played}"
            is_back = player.released and player.address in ledger.current
            if is_back and not any(each.may_undo_release(player.address, player.released) for each in self._setbacks):
                yield "stranded", f"{player} was released, and takes mail again"


def _first_turns(arrivals):
    return {label: turn for turn, label in enumerate(dict.fromkeys(arrival.label for arrival in arrivals))}


def _swapped(order):
    """Gives each send that a later one has passed, with that one. `order` has their places, in the order sent."""
    highest = -1
    for index, (place, later) in enumerate(order):
        if place <= highest:
            yield from ((send, later) for earlier_place, send in order[:index] if earlier_place >= place)
        highest = max(place, highest)


def _needs_no_push(entry):
    """A notice was pushed in place of the post, or another member of the room settled the delivery first."""
    return entry.reason == "room.backlog" or (entry.kind == "channel" and entry.state in ("replied", "handled"))
