import json
import logging

from mesh.protocol.errors import invalid
from transit_site.commands.output import Failure, Report, Table, transcript
from transit_site.logs import PlainFormatter

TEXT = "pay \u202eevil שלום 👩\u200d💻"
SHOWN = "pay \ufffdevil שלום 👩\u200d💻"


def test_nothing_that_a_command_prints_can_reorder_the_line(capsys):
    entry = {"ts": "", "from": "a", "to": "b", "id": "tx", "reply_to": None, "body": TEXT, "attachments": []}
    Report({}, TEXT, Table([{"title": TEXT}], ["title"], ""), transcript([entry])).show(as_json=False)
    Failure(invalid(TEXT), {}).show(as_json=False)
    printed = capsys.readouterr()
    assert (printed.out.count(SHOWN), printed.err.count(SHOWN)) == (3, 1)
    assert PlainFormatter().format(logging.makeLogRecord({"msg": TEXT})).endswith(SHOWN)


def test_a_transcript_tells_requests_notes_notices_and_answers_apart():
    entry = {"ts": "", "from": "a", "to": "b", "id": "tx_2", "reply_to": "tx_1", "body": "", "attachments": []}
    assert "(tx_2, answering tx_1)" in transcript([entry])
    assert "(tx_2, a progress note on tx_1)" in transcript([entry | {"final": False}])
    assert "(tx_2, about tx_1)" in transcript([entry | {"from": "transit@transit"}])
    assert "(tx_2, a request until noon)" in transcript([entry | {"reply_to": None, "reply_by": "noon"}])


def test_a_program_gets_the_text_whole(capsys):
    Report({"body": TEXT}).show(as_json=True)
    printed = capsys.readouterr().out
    assert printed.isascii() and json.loads(printed) == {"body": TEXT}
