import html

import pytest

from adapters.harnesses.claude.transcript import Transcript
from adapters.harnesses.relaying.relay import mark_of
from tests.adapters.harnesses.relaying.stand_ins import append, delivery

TEXT, MARK = delivery(1).envelope, mark_of(delivery(1))
EVENT = f"<task-notification><event>{html.escape(TEXT, quote=False)}</event></task-notification>"


def user(content, **more):
    return {"type": "user", "message": {"role": "user", "content": content}, **more}


def enqueue(timestamp):
    return {"type": "queue-operation", "operation": "enqueue", "timestamp": timestamp, "content": TEXT}


@pytest.fixture
def read(tmp_path):
    def read(*rows, busy=True):
        append(path := tmp_path / "session.jsonl", *rows)
        (transcript := Transcript()).catch_up(path, busy)
        return transcript

    return read


@pytest.mark.parametrize(
    "row",
    [
        user(f"Another Claude session sent a message:\n{TEXT}"),
        user([{"type": "text", "text": TEXT}]),
        user(EVENT),
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": TEXT}},
    ],
)
def test_a_real_message_is_proof(read, row):
    assert read(row).held == {MARK: 1}


@pytest.mark.parametrize(
    "row",
    [
        enqueue("2999-01-01T00:00:00.000Z"),
        user([{"type": "tool_result", "content": TEXT}]),
        user(TEXT, isSidechain=True),
        user(TEXT, isCompactSummary=True),
        user(EVENT.replace("&lt;/transit&gt;", "...(truncated)")),
        user(delivery(2, body=EVENT).envelope),
        {"type": "assistant", "message": {"content": [{"type": "text", "text": TEXT}]}},
        {"type": "api-request-blob", "message": {"role": "user", "content": TEXT}},
    ],
)
def test_any_other_sight_of_the_envelope_is_not(read, row):
    assert MARK not in read(row).held


def test_a_queue_row_counts_only_from_this_process_and_while_it_is_busy(read):
    assert not read(enqueue("2020-01-01T00:00:00.000Z")).queues(MARK)
    assert read(enqueue("2999-01-01T00:00:00.000Z")).queues(MARK)
    assert not read(busy=False).queues(MARK)


def test_a_message_that_lands_in_the_old_file_during_a_clear_is_seen(tmp_path):
    (transcript := Transcript()).catch_up(tmp_path / "old.jsonl", busy=False)
    append(tmp_path / "old.jsonl", user(TEXT))
    transcript.catch_up(tmp_path / "new.jsonl", busy=False)
    assert transcript.held == {MARK: 1}


def test_a_session_that_saves_nothing_is_not_given_a_message_twice(tmp_path):
    (transcript := Transcript()).catch_up(tmp_path / "never.jsonl", busy=False, prompted=[MARK])
    assert transcript.queues(MARK) and not transcript.held
