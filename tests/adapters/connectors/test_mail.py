import base64
import binascii
import email
import email.policy
import random
import tempfile
import tracemalloc

import pytest

from adapters.connectors.gmail import content, mime
from adapters.connectors.gmail.mail import read_mail, write_reply
from mesh.protocol import limits
from mesh.protocol.adapters.content import files_in, render
from tests.adapters.connectors.fakes.gmail import PERSON
from tests.adapters.connectors.fakes.service import FIXTURES

MAILS = sorted((FIXTURES / "mails").glob("*.eml"))


def in_a_file(raw):
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(raw)
    file.flush()
    return file


def headers_of(raw):
    with in_a_file(raw) as file:
        return read_mail(mime.parse(file))


def shown(raw):
    with in_a_file(raw) as file:
        return render(*content.read(file, "m1", mime.parse(file)))


def files_of(raw):
    with in_a_file(raw) as file:
        found = files_in(content.read(file, "m1", mime.parse(file)).parts)
        return [b"".join(mime.body_of(file, *content.place_of(each)[1:])) for each in found]


def picture_head(encoding):
    part = f"Content-Type: image/png\nContent-Transfer-Encoding: {encoding}"
    return f"Content-Type: multipart/mixed; boundary=b\n\n--b\n{part}\n\n".encode()


def reencoded(raw, codec, label, encoding):
    """The mail with each of its texts written in another charset and transfer encoding."""
    mail = email.message_from_bytes(raw)
    for part in mail.walk():
        if part.get_content_maintype() == "text":
            data = part.get_payload(decode=True).decode().replace("\n", "\r\n").encode(codec)
            encoded = base64.encodebytes(data) if encoding == "base64" else binascii.b2a_qp(data, istext=False)
            part.set_payload(encoded.decode())
            part.set_param("charset", label)
            part["Content-Transfer-Encoding"] = encoding
    return mail.as_bytes()


FORMS = {
    "as it is": lambda raw: raw,
    "CRLF": lambda raw: raw.replace(b"\n", b"\r\n"),
    "CR": lambda raw: reencoded(raw, "utf-8", "utf-8", "quoted-printable").replace(b"\n", b"\r"),
    "a mark before the headers": lambda raw: b"\xef\xbb\xbf" + raw,
    "no last line break": bytes.rstrip,
    "Windows-1252": lambda raw: reencoded(raw, "cp1252", "iso-8859-1", "quoted-printable"),
    "UTF-8 with a mark": lambda raw: reencoded(raw, "utf-8-sig", "us-ascii", "quoted-printable"),
    "UTF-16": lambda raw: reencoded(raw, "utf-16", "UTF-16", "base64"),
}


@pytest.mark.parametrize("path", MAILS, ids=lambda path: path.stem)
def test_whatever_a_mail_holds_is_shown_or_named_in_every_encoding(path):
    expected = path.with_suffix(".txt").read_text().rstrip()
    assert {name: shown(form(path.read_bytes())) for name, form in FORMS.items()} == dict.fromkeys(FORMS, expected)


@pytest.mark.parametrize("encoding", ["base64", "quoted-printable", "binary"])
@pytest.mark.parametrize("line_break", [b"\n", b"\r\n"])
def test_a_files_bytes_are_exact_across_the_pieces_that_it_is_read_in(encoding, line_break, monkeypatch):
    monkeypatch.setattr(mime, "_PIECE_BYTES", 101)
    data = random.Random(1).randbytes(30_001)
    encoded = {"base64": base64.encodebytes(data), "quoted-printable": binascii.b2a_qp(data, istext=False)}
    body = encoded[encoding].replace(b"\r\n", b"\n").replace(b"\n", line_break) if encoding in encoded else data
    assert files_of(picture_head(encoding).replace(b"\n", line_break) + body + line_break + b"--b--") == [data]


def test_a_large_file_is_never_in_memory_whole():
    with in_a_file(picture_head("base64") + (b"A" * 996 + b"\n") * 12_000) as file:
        tracemalloc.start()
        [picture] = content.read(file, "m1", mime.parse(file)).parts
        size = sum(map(len, mime.body_of(file, *content.place_of(picture)[1:])))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert size == 747 * 12_000 and peak < size / 2


def test_a_text_that_is_too_long_to_read_comes_whole_as_a_file():
    text = b"x" * (content.TEXT_BYTES + 1)
    assert "too long to read whole" in shown(b"\n" + text) and files_of(b"\n" + text) == [text]


@pytest.mark.parametrize(
    "raw",
    [
        b"Content-Type: multipart/mixed; boundary=b\n\nlast",
        b"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nfirst\n--b\nlast",
        b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\nx\n" * 2000 + b"--b\n\nlast",
        b"Content-Type: multipart/alternative; boundary=b\n\n--b\n\n \n--b\nContent-Type: text/html\n\nlast\n--b--",
        b"Content-Type: text/plain; format=flowed; delsp=yes\n\nla \nst",
    ],
    ids=["no delimiter", "broken off", "too many parts", "an empty plain form", "broken within a word"],
)
def test_an_untidy_mail_loses_no_word(raw):
    assert shown(raw).endswith("last")


def test_a_mail_whose_parts_cannot_be_read_comes_whole_as_a_file():
    raw = b"Subject: Tables\nContent-Type: text/plain; name*=a; name*0=b\n\nDrop it"
    assert "Drop it" in shown(raw) or files_of(raw) in ([raw], [b"Drop it"])  # Later Pythons can read the header.


def test_mails_within_mails_end_in_a_file():
    assert "[File not downloaded: unnamed.eml]" in shown(b"Content-Type: message/rfc822\n\n" * 2000)


def test_a_subject_is_read_with_the_charset_that_its_sender_meant():
    assert (
        shown(b"Subject: =?gb2312?B?1uzpRrv5?= and =?iso-8859-1?Q?3_=80?= caf\xc3\xa9\n\n")
        == "Subject: 朱镕基 and 3 € café"
    )


def test_a_mail_is_read_with_its_subject_text_and_files():
    raw = (FIXTURES / "gmail_mail.eml").read_bytes()
    mail = headers_of(raw)
    assert shown(raw) == "Subject: Build café\n\nIs the café build green?\n\n[File not downloaded: build.log]"
    assert (mail.sender, mail.references) == (PERSON, ["<first@example.com>", "<second@example.com>"])
    assert not mail.is_forged and not mail.is_automatic


def test_html_is_reduced_to_its_words():
    html = b"Content-Type: text/html; charset=unheard-of\n\n<style>p{}</style><p>one &amp;\n <b>two</b></p><p>three"
    assert shown(html).endswith("\n\none & two\n\nthree")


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
    words = shown(f"Content-Type: text/html\n\n{html}".encode()).rstrip(" |").split()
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
    assert shown(head.encode() + base64.b64encode(text.encode(codec))).endswith(f"\n\n{text}")


def test_a_long_mail_is_cut_and_says_so():
    content = shown(b"Subject: s\n\n" + "é".encode() * 100_000)
    assert "é\n[Cut to fit: " in content and len(content.encode()) <= limits.BODY_BYTES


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
    mail = headers_of(headers.encode())
    target = {"to": mail.reply_to, "subject": mail.subject, "references": mail.references}
    raw = write_reply(target, "Bcc: eve@example.net\n\nhi", "dlv_1")
    reply = email.message_from_bytes(raw, policy=email.policy.default)
    assert sorted(reply) == [
        *("Auto-Submitted", "Content-Transfer-Encoding", "Content-Type", "In-Reply-To", "MIME-Version"),
        *("References", "Subject", "To", "X-Transit-Delivery"),
    ]
    assert reply["To"] == PERSON and "\n" not in reply["Subject"] and max(map(len, raw.splitlines())) < 998
