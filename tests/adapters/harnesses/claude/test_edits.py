import time

import pytest

from adapters.harnesses.claude.edits import Edits
from tests.adapters.harnesses.relaying.stand_ins import append


def row(timestamp="2999-01-01T00:00:00.000Z", **block):
    return {"timestamp": timestamp, "message": {"content": [block]}}


def call(id, tool, argument="file_path", **more):
    return row(type="tool_use", id=id, name=tool, input={argument: f"/{id}"}, **more)


def result(id, **more):
    return row(type="tool_result", tool_use_id=id, **more)


@pytest.fixture
def transcript(tmp_path):
    return tmp_path / "session.jsonl"


def test_a_write_counts_once_when_it_has_succeeded(transcript):
    edits = Edits(time.time())
    append(transcript, call("one", "Write"), call("two", "Edit"), call("three", "NotebookEdit", "notebook_path"))
    append(transcript, call("four", "Read"), result("four"))
    assert edits.new_paths(transcript) == []
    append(transcript, result("one"), result("two", is_error=True), result("three", is_error=False))
    assert (edits.new_paths(transcript), edits.new_paths(transcript)) == (["/one", "/three"], [])


def test_a_subagents_edits_count_and_those_before_a_resume_do_not(transcript, tmp_path):
    long_ago = {"timestamp": "2020-01-01T00:00:00.000Z"}
    append(transcript, call("old", "Write", **long_ago), result("old", **long_ago))
    append(tmp_path / "session/subagents/agent-1.jsonl", call("new", "Edit"), result("new"))
    assert Edits(time.time() - 60).new_paths(transcript) == ["/new"]
