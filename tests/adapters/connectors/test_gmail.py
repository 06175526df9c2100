import asyncio
import base64
import email
import email.policy

import pytest

from adapters.connectors.gmail.mail import read_mail, write_reply
from mesh.protocol import limits
from mesh.protocol.connectors import Outcome, Stranger
from tests.adapters.connectors.driver import Recorder, connect, failure, listening, reply_to
from tests.adapters.connectors.fakes.gmail import MAILBOX, PERSON, FakeGmail
from tests.adapters.connectors.fakes.service import FIXTURES


@pytest.fixture
def gmail():
    with FakeGmail() as gmail:
        yield gmail


def test_a_mail_is_read_with_its_subject_text_and_files():
    mail = read_mail((FIXTURES / "gmail_mail.eml").read_bytes())
    assert mail.content == "Subject: Build café\n\nIs the café build green?\n\n[Files, not downloaded: build.log]"
    assert (mail.sender, mail.references) == (PERSON, ["<first@example.com>", "<second@example.com>"])
    assert not mail.is_forged and not mail.is_automatic


def test_html_is_reduced_to_its_words():
    html = b"Content-Type: text/html; charset=unheard-of\n\n<style>p{}</style><p>one &amp;\n <b>two</b></p><p>three"
    assert read_mail(html).content.endswith("\n\none & two\n\nthree")


@pytest.mark.parametrize(
    "html",
    [
        "<html><body>first</body></html> last",
        "<table><caption>first</caption><tr><td>middle<td>last</table>",
        "<div style='display:none'>first</div><noscript>last</noscript>",
        "<?xml version='1.0' encoding='koi8-r'?><b>f</b>irst <svg><text>last</text></svg>",
        pytest.param("first " + "<div><font>" * 3000 + "last", id="deep"),
    ],
)
def test_untidy_html_loses_no_word(html):
    words = read_mail(f"Content-Type: text/html\n\n{html}".encode()).content.split()
    assert (words[1], words[-1]) == ("first", "last")


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-8859-1", "cp1252", "“café” costs 3 €"),
        ("gb2312", "gbk", "朱镕基"),
        ("windows-874", "cp874", "สวัสดี"),
        ("iso-8859-8-i", "iso-8859-8", "שלום"),
        ("iso-2022-kr", "iso-2022-kr", "안녕"),
        ("utf-7", "utf-7", "café"),
        ("utf-16", "utf-16", "café"),
        ("us-ascii", "utf-8-sig", "café"),
        ("zlib", "utf-8", "café"),
    ],
)
def test_a_charset_is_read_as_its_sender_meant_it(label, codec, text):
    head = f"Content-Type: text/plain; charset={label}\nContent-Transfer-Encoding: base64\n\n"
    assert read_mail(head.encode() + base64.b64encode(text.encode(codec))).content.endswith(f"\n\n{text}")


def test_a_long_mail_is_cut_and_says_so():
    content = read_mail(b"Subject: s\n\n" + "é".encode() * 100_000).content
    assert content.endswith("é\n[cut]") and len(content.encode()) <= limits.BODY_BYTES


@pytest.mark.parametrize(
    "subject",
    [
        "=?utf-8?q?x=0D=0ABcc:_eve@example.net?=",
        "=?utf-8?q?=3D=3Futf-8=3Fq=3Fx=3D0D=3D0ABcc:_eve@example.net=3F=3D?=",
        "x\u2028Bcc: eve@example.net\x85Bcc: eve@example.net",
        "é" * 2000,
    ],
    ids=["encoded", "encoded twice", "unicode breaks", "long"],
)
def test_nothing_in_a_mail_adds_a_header_to_its_reply(subject):
    headers = (
        f"From: {PERSON}\nReply-To: =?utf-8?q?a=0D=0ABcc:?=@example.net\nMessage-ID: <a@b>\nSubject: {subject}\n\n"
    )
    mail = read_mail(headers.encode())
    target = {"to": mail.reply_to, "subject": mail.subject, "references": mail.references}
    raw = write_reply(target, "Bcc: eve@example.net\n\nhi", "dlv_1")
    reply = email.message_from_bytes(raw, policy=email.policy.default)
    assert sorted(reply) == [
        *("Auto-Submitted", "Content-Transfer-Encoding", "Content-Type", "In-Reply-To", "MIME-Version"),
        *("References", "Subject", "To", "X-Transit-Delivery"),
    ]
    assert reply["To"] == PERSON and "\n" not in reply["Subject"] and max(map(len, raw.splitlines())) < 998


def test_what_could_start_a_loop_is_ignored(gmail):
    with listening(connect(gmail, allowed_users="*")) as inlet:
        gmail.say("away", **{"Auto-Submitted": "auto-replied"})
        gmail.say("bounce", From="MAILER-DAEMON@example.com")
        gmail.say("own", From=MAILBOX.upper())
        gmail.push(gmail.payload("draft").as_bytes(), ["INBOX", "DRAFT"])
        gmail.say("last", **{"Auto-Submitted": "no"})
        assert len(inlet.until("last")) == 1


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
        gmail.history.append({"id": "deleted", "labelIds": ["INBOX"]})
        gmail.history.append({"labelIds": ["INBOX"]})
        gmail.push(f"From: {PERSON}\n".encode() + b"Content-Type: message/rfc822\n\n" * 2000)
        gmail.say("last")
        assert len(inlet.until("last")) == 1 and len(inlet.troubles) == 1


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
    inlet = Recorder({"mailbox": MAILBOX, "history_id": "0", "at": 0})
    for text in ("one", "two", "three", "last"):
        gmail.say(text)

    def with_quota(request):
        fetches = [each for each in gmail.requests if "/messages/" in each.path]
        return gmail.throttled() if len(fetches) == 3 and request is fetches[-1] else answer(request)

    gmail.answer = with_quota
    assert failure(connector.listen(inlet)).wait == gmail.THROTTLE_SECONDS and inlet.cursor["history_id"] == "0"
    with listening(connector, inlet):
        assert len(inlet.until("last")) == 4
