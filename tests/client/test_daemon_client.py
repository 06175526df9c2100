import pytest

from mesh.client.daemon_client import timeout_for, unwrap
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.tools import TOOLS, Tool


def test_only_a_call_that_moves_files_is_waited_for_without_end():
    assert timeout_for("send_message", {"files": '["a"]'}) == timeout_for("save_attachment", {}) > limits.DAY
    assert timeout_for("send_message", {"files": []}) < limits.WAIT_SECONDS_MAX


@pytest.mark.parametrize(("argument", "is_new"), [("files", True), ("flies", False)])
def test_an_older_daemons_refusal_of_a_new_argument_says_what_to_upgrade(argument, is_new):
    older = Tool("send_message", None, "", TOOLS["send_message"].arguments[:2])
    with pytest.raises(TransitError) as refused:
        older.read_arguments({argument: []})
    with pytest.raises(TransitError, match=argument) as shown:
        unwrap({"error": refused.value.as_dict()})
    assert (shown.value.code, "upgrade" in shown.value.message) == ("invalid_argument", is_new)
