"""What a mail holds: all of its text, the mails that it forwards, and its files."""

import mimetypes
import re
from typing import IO

from adapters.connectors import payloads
from adapters.connectors.gmail import html, mime
from adapters.connectors.gmail.mime import MimePart
from mesh.protocol.adapters.content import MOST_PARTS, File, Link, Part, Remark, Said, Unshown, forward
from mesh.protocol.limits import MIB

TEXT_BYTES = 2 * MIB  # This much of one mail is read as text.

_NOT_PROSE = ("text/calendar", "text/vcard", "text/x-vcard")
# These are the lines above a forwarded or answered mail, in the mail programs that do not quote it with `>`.
_ANOTHER_MAIL = re.compile(
    r"^(?:-{2,20} ?(?:Forwarded|Original) message ?-{2,20}|Begin forwarded message:)[ \t]*$"
    r"|^(?:-{5,20} ?[^\n-]{1,60}-{5,20}\n)?(?=\*?(?:From|Von|De|Da|Van) ?:[^\n]+\n(?:[^\n:]{1,20}:[^\n]*\n){0,3}"
    r"\*?(?:Sent|Subject|Betreff|Objet|Asunto|Assunto|Oggetto|Onderwerp) ?:)",
    re.IGNORECASE | re.MULTILINE,
)
_AUTHOR = re.compile(r"^[> ]*\*?(?:From|Von|De|Da|Van) ?:\*?(.+)", re.IGNORECASE | re.MULTILINE)


def read(file: IO[bytes], mail_id: str, mail: MimePart) -> Said:
    """Reads the mail with this id from a file. A `File` that it gives says where in that file its bytes are."""
    try:
        return _Reader(file, mail_id).mail(mail)
    except payloads.MALFORMED:  # The standard library fails on some headers.
        whole = File("mail.eml", _source(mail_id, 0, mail.end, ""), mail.end, "message/rfc822")
        return Said(_subject_line(mail), [Unshown("this mail's malformed parts"), whole])


class _Reader:
    def __init__(self, file: IO[bytes], mail_id: str) -> None:
        self._file, self._mail_id = file, mail_id
        self._bytes_left = TEXT_BYTES

    def mail(self, mail: MimePart) -> Said:
        text, parts = self._part(mail)
        if found := _ANOTHER_MAIL.search(text):
            text, theirs = text[: found.start()].rstrip("_ \n"), text[found.end() :].strip()
            author = _AUTHOR.search(theirs)
            parts = [forward(author[1] if author else "", theirs), *parts]
        return Said(f"{_subject_line(mail)}\n\n{text}".strip(), parts)

    def _part(self, part: MimePart) -> Said:
        kind = part.headers.get_content_type()
        if kind == "multipart/alternative" and part.children:
            return self._best_of(part.children)
        if kind.startswith("message/") and part.children:
            [mail] = part.children
            return Said("", [forward(mime.decode_words(mail.header("from")), *self.mail(mail))])
        if part.children:
            pieces = [self._part(child) for child in part.children]
            text = "\n\n".join(piece.words for piece in pieces if piece.words)
            locked = [Unshown("encrypted content")] if kind == "multipart/encrypted" else []
            return Said(text, [*(each for piece in pieces for each in piece.parts), *locked])
        if not _is_text(part):
            return Said("", [self._file_of(part)])
        text, parts = self._text(part)
        return Said(html.read(text).text.strip() if kind == "text/html" else text, parts)

    def _best_of(self, forms: list[MimePart]) -> Said:
        """Takes the plain form, unless it says much less or loses a table. The other forms add files and links."""
        bytes_left = self._bytes_left
        pages = [html.read(self._text(part).words) for form in forms for part in _html_in(form)]
        self._bytes_left = bytes_left
        readings = [self._part(form) for form in forms]
        plain = [said for form, said in zip(forms, readings, strict=True) if said.words and not _html_in(form)]
        fullest = max(readings, key=lambda said: len(said.words.split()))
        best = plain[0] if plain else fullest
        if any(page.has_table for page in pages):
            best = next(said for form, said in zip(forms, readings, strict=True) if _html_in(form))
        elif len(fullest.words.split()) > 2 * len(best.words.split()) + 10:
            best = fullest
        others = [part for said in readings if said is not best for part in said.parts]
        links = list({link.url: link for page in pages for link in page.links}.values())
        # Only so many can be shown, and each is looked for in the whole text.
        links[:MOST_PARTS] = [link for link in links[:MOST_PARTS] if not _spells(best.words, link)]
        return Said(best.words, [*best.parts, *others, *links])

    def _text(self, part: MimePart) -> Said:
        data = b""
        for piece in mime.body_of(self._file, part.start, part.end, part.encoding):
            data += piece
            if len(data) > self._bytes_left:
                break
        is_cut = len(data) > self._bytes_left
        data = data[: self._bytes_left]
        self._bytes_left -= len(data)
        text = re.sub("\r\n?", "\n", mime.decode(data, part.headers.get_content_charset("utf-8")))
        if str(part.headers.get_param("delsp", "")).lower() == "yes":  # Such lines may break within a word.
            text = re.sub(r"(?m)^(?!>|-- $)(.*) \n(?!>)", r"\1", text)
        rest = [Remark("A text is too long to read whole; all of it is in the next file"), self._file_of(part)]
        return Said(text.strip("\n").rstrip(), rest if is_cut else [])

    def _file_of(self, part: MimePart) -> Part:
        kind = part.headers.get_content_type()
        name = _name_of(part) or f"unnamed{mimetypes.guess_extension(kind) or ''}"
        return File(name, _source(self._mail_id, part.start, part.end, part.encoding), 0, kind)


def _subject_line(mail: MimePart) -> str:
    return " ".join(["Subject:", *mime.decode_words(mail.header("subject")).split()])


def _source(mail_id: str, start: int, end: int, encoding: str) -> str:
    return f"{start} {end} {encoding.replace(' ', '')} {mail_id}"


def place_of(file: File) -> tuple[str, int, int, str]:
    """Gives the id of the file's mail, the offsets of the file within it, and its encoding."""
    start, end, encoding, mail_id = file.source.split(" ", 3)
    return mail_id, int(start), int(end), encoding


def _name_of(part: MimePart) -> str:
    return mime.decode_words(part.headers.get_filename(""))


def _is_text(part: MimePart) -> bool:
    """A multipart without parts has lost its delimiters, or is past a limit. Either way its text is shown."""
    kind = part.headers.get_content_type()
    is_attached = part.headers.get_content_disposition() == "attachment" or _name_of(part)
    return kind.startswith(("text/", "multipart/")) and kind not in _NOT_PROSE and not is_attached


def _html_in(part: MimePart) -> list[MimePart]:
    if part.headers.get_content_maintype() == "multipart":
        return [found for child in part.children for found in _html_in(child)]
    return [part] if part.headers.get_content_type() == "text/html" and _is_text(part) else []


def _spells(text: str, link: Link) -> bool:
    return re.sub("^(https?://|mailto:|tel:)|/$", "", link.url) in text
