import asyncio
import base64

import pytest

from adapters.connectors.gmail.raw import RawMail
from mesh.protocol.adapters.connectors import Event, Outcome, Skipped, Stranger
from tests.adapters.connectors.driver import Recorder, connect, download, failure, listening, reply_to
from tests.adapters.connectors.fakes.gmail import MAILBOX, PERSON, FakeGmail


@pytest.fixture
def gmail():
    with FakeGmail() as gmail:
        yield gmail


def test_what_could_start_a_loop_is_ignored(gmail):
    with listening(connect(gmail, allowed_users="*")) as inlet:
        gmail.say("away", **{"Auto-Submitted": "auto-replied"})
        gmail.say("bounce", From="MAILER-DAEMON@example.com")
        gmail.say("own", From=MAILBOX.upper())
        gmail.push(gmail.payload("draft").as_bytes(), ["INBOX", "DRAFT"])
        gmail.say("last", **{"Auto-Submitted": "no"})
        assert [type(heard) for heard in inlet.until("last")] == [Stranger, Stranger, Event]


def test_a_sender_is_judged_by_address_and_by_gmails_check(gmail):
    with listening(connect(gmail, allowed_users="RAE@example.com; @team.example")) as inlet:
        gmail.say("name", From=f'"{PERSON}" <eve@example.net>')
        gmail.say("forged", **{"Authentication-Results": "mx.google.com; spf=pass; dmarc=fail"})
        gmail.say("last", From="ann@team.example")
        assert [type(heard) is Stranger for heard in inlet.until("last")] == [True, True, False]


def test_labels_are_known_by_their_names(gmail):
    with listening(connect(gmail, labels_require="for agents", labels_exclude="STARRED")) as inlet:
        for text, labels in [("none", []), ("both", ["Label_7", "STARRED"]), ("last", ["Label_7"])]:
            gmail.push(gmail.payload(text).as_bytes(), ["INBOX", *labels])
        assert len(inlet.until("last")) == 1
    assert "no label Missing" in failure(connect(gmail, labels_require="Missing").test()).message


def test_a_vanished_or_broken_mail_blocks_nothing(gmail):
    with listening(connect(gmail)) as inlet:
        gmail.history.append({"messagesAdded": [{"message": {"id": "deleted", "labelIds": ["INBOX"]}}, {}]})
        gmail.mails["broken"] = {"id": "broken", "labelIds": ["INBOX"], "raw": "", "internalDate": "soon"}
        gmail.history.append({"messagesAdded": [{"message": {"id": "broken"}}]})
        gmail.say("last")
        assert [type(heard) for heard in inlet.until("last")] == [Skipped, Skipped, Event]


def test_a_reply_honours_reply_to_and_outlives_the_access_token(gmail):
    connector = connect(gmail)
    with listening(connector) as inlet:
        thread = gmail.say("last", Subject="Café", **{"Reply-To": "Desk <desk@example.com>"})
        [event] = inlet.until("last")
    assert failure(connector.find_post(reply_to(event))).outcome is Outcome.UNKNOWN
    gmail.access_token = None
    asyncio.run(connector.post(reply_to(event, "réparé\n.\nFrom here")))
    [post] = gmail.posts
    assert (post.text, post.thread, post.sent["To"]) == ("réparé\n.\nFrom here", thread, "desk@example.com")


def test_a_token_that_cannot_send_is_found_before_the_first_reply(gmail):
    gmail.scopes = gmail.scopes.split()[0]
    assert "gmail.send" in failure(connect(gmail).test()).message


def test_mail_is_heard_from_the_moment_the_integration_was_added(gmail):
    inlet = Recorder()
    inlet.since = int(inlet.since) + 0.5
    gmail.push(gmail.payload("before").as_bytes())["internalDate"] = str(int(inlet.since) * 1000)
    gmail.push(gmail.payload("last").as_bytes())["internalDate"] = str(int(inlet.since + 1) * 1000)
    with listening(connect(gmail), inlet):
        assert len(inlet.until("last")) == 1


def test_a_backlog_larger_than_the_quota_comes_to_its_end(gmail):
    connector, answer = connect(gmail), gmail.answer
    inlet = asleep()
    for text in ("one", "two", "three", "last"):
        gmail.say(text)

    def with_quota(request):
        fetches = [each for each in gmail.requests if "/messages/" in each.path]
        return gmail.throttled() if len(fetches) == 3 and request is fetches[-1] else answer(request)

    gmail.answer = with_quota
    assert failure(connector.listen(inlet)).wait == gmail.THROTTLE_SECONDS and inlet.cursor["history_id"] == "0"
    with listening(connector, inlet):
        assert len(inlet.until("last")) == 4


def asleep():
    """An inlet whose hub has been away since before the mailbox's first mail."""
    return Recorder({"mailbox": MAILBOX, "history_id": "0", "at": 0})


def test_a_failed_precondition_skips_no_mail_and_fails_no_reply(gmail):
    connector, inlet = connect(gmail), asleep()
    gmail.say("last")
    gmail.failed_preconditions = 3
    assert failure(connector.listen(inlet)).outcome is Outcome.RETRY
    assert inlet.cursor["history_id"] == "0" and not inlet.is_working
    with listening(connector, inlet):
        [event] = inlet.until("last")
    gmail.failed_preconditions = 3
    assert failure(connector.post(reply_to(event))).outcome is Outcome.RETRY
    asyncio.run(connector.post(reply_to(event)))
    assert len(gmail.posts) == 1


@pytest.mark.parametrize("history_has_labels", [True, False])
def test_a_mail_is_heard_if_it_was_in_the_inbox_at_any_time(gmail, history_has_labels):
    gmail.history_has_labels, inlet = history_has_labels, asleep()

    def mail(text, *labels):
        return gmail.push(gmail.payload(text).as_bytes(), labels)

    gmail.relabel(mail("archived", "INBOX"), remove=["INBOX"])
    gmail.relabel(mail("reported", "INBOX"), add=["SPAM"], remove=["INBOX"])
    mail("filtered", "Label_7")
    spam, old = mail("not spam", "SPAM"), mail("old") | {"internalDate": "1000"}
    gmail.mails[old["id"]] = old
    with listening(connect(gmail), inlet):
        gmail.relabel(old, add=["INBOX"])
        gmail.relabel(spam, add=["INBOX"], remove=["SPAM"])
        assert [event.content.partition("\n\n")[2] for event in inlet.until("not spam")] == ["archived", "not spam"]


def test_a_file_can_be_fetched_by_a_process_that_never_saw_its_mail(gmail):
    connector, data = connect(gmail), bytes(range(256)) * 2000
    with listening(connector) as inlet:
        gmail.send_file("dump.bin", data)
        [file] = inlet.until("look")[0].parts
    assert download(connect(gmail), file) == data


def test_an_answer_that_is_no_mail_moves_no_cursor(gmail):
    gmail.mails[gmail.say("last")] = b"<html>Sign in to the network</html>"
    inlet = asleep()
    assert "not a mail" in failure(connect(gmail).listen(inlet)).message and inlet.cursor["history_id"] == "0"


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_raw_mail_is_decoded_however_its_json_is_cut_and_padded(size):
    async def take(answer):
        raw = RawMail()
        for place in range(len(answer)):
            await raw.add(answer[place : place + 1])
        assert raw.finish().id == "m1"
        raw.file.seek(0)
        return raw.file.read()

    encoded = base64.urlsafe_b64encode(b"\xff" * size).replace(b"=", rb"\u003d")
    assert asyncio.run(take(rb'{"snippet": "\"raw\": \"", "raw" : "' + encoded + b'", "id": "m1"}')) == b"\xff" * size
