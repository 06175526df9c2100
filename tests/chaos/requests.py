"""Checks that each request has ended as its messages say, and that no notice about one was made twice."""

from collections import Counter, defaultdict

_REQUESTS = """
SELECT m.uid, r.state, a.uid FROM mesh_message m
LEFT JOIN mesh_request r ON r.message_id = m.id LEFT JOIN mesh_message a ON a.id = r.answer_id
WHERE m.reply_by IS NOT NULL"""
_NOTICES = "SELECT reply_to, kind, reason, to_address FROM mesh_message WHERE kind IN ({})".format(
    "'request.stalled', 'request.reminder', 'request.cancelled'"
)


def findings(world, ledger):
    notices = Counter(tuple(row) for row in world.query(_NOTICES))
    for notice, count in notices.items():
        if count > 1:
            yield "notice twice", f"the ledger has {notice} {count} times"
    yield from _shown_twice(world)

    overdue = {id for id, _, reason, _ in notices if reason == "deadline"}
    answers = defaultdict(set)
    for entry in ledger.entries:
        if entry.kind == "dm" and entry.reply_to and entry.inbox:
            answers[entry.reply_to].add(entry.id)
    cancelled = {answer.id for send in world.history.sends if send.is_called_off for answer in send.answers}
    for id, state, answer in world.query(_REQUESTS):
        is_right = {
            "answered": answer in answers[id],
            "expired": id in overdue and not answers[id],
            "cancelled": id in cancelled,
            "dead": id in ledger.reported_dead,
        }
        if not is_right.get(state):
            yield "request", f"{id} is {state}, with the answers {sorted(answers[id])}"


def _shown_twice(world):
    """Only a restored hub may make a notice again."""
    ids = defaultdict(set)
    for player in world.players:
        for arrival in player.arrivals:
            if arrival.kind.startswith("request."):
                ids[player, arrival.label].add(arrival.id)
    for (player, label), shown in ids.items():
        if len(shown) > 1 + sum(setback.is_restore for setback in world.history.setbacks):
            yield "notice twice", f"{player} was shown {label!r} as {sorted(shown)}"
