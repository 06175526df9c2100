"""Splits text into the terms by which it is found. The database does none of this, so all databases agree.

A change here needs a migration that empties the index, since stored terms would no longer match those of a query.
"""

import re
import unicodedata

import regex

from mesh.protocol import limits

_LONGEST_TERM = 100  # PostgreSQL cannot index a term of any length.
_LONGEST_PIECE = 3

_SYMBOL = r"\p{Regional_Indicator}{2}|[\p{So}\p{Extended_Pictographic}\p{Emoji_Modifier}]"
# These scripts put no space between words, or as Korean does, join particles to them.
_UNSPACED = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = r"[\p{L}\p{M}\p{N}]"

_ASCII_WORDS = re.compile(r"[a-z0-9]+")
_SYMBOLS = regex.compile(_SYMBOL)
_WORDS = regex.compile(rf"([{_LETTER}&&{_UNSPACED}]+)|([{_LETTER}--{_UNSPACED}]+|{_SYMBOL})", regex.VERSION1)
# People type a word with or without these: an emoji's style, the dot of a folded İ, and Arabic and Hebrew vowels.
_OPTIONAL_MARKS = regex.compile(
    r"[\p{Variation_Selector}\p{Me}]|(?<=i)\u0307|[\p{Mn}&&[\p{scx=Arabic}\p{Hebrew}]]", regex.VERSION1
)


def terms_of_text(text: str) -> set[str]:
    """Gives every word and emoji, and of a script without spaces, every piece of up to three characters."""
    terms = set()
    for unspaced, word in _words(text):
        if word:
            terms.add(word[:_LONGEST_TERM])
        else:
            terms.update(piece for length in range(1, _LONGEST_PIECE + 1) for piece in _pieces(unspaced, length))
    return terms


def terms_of_query(query: str) -> list[str]:
    """Gives the terms that a text must have to match. Nothing in a query is syntax."""
    terms = []
    for unspaced, word in _words(query)[: limits.SEARCHED_WORDS]:
        terms += [word[:_LONGEST_TERM]] if word else _pieces(unspaced, min(len(unspaced), _LONGEST_PIECE))
    return terms


def _words(text: str) -> list[tuple[str, str]]:
    """Gives pairs that each hold either a run of a script without spaces, or a word or symbol."""
    if text.isascii():  # Most text is, and this gives the same several times sooner.
        return [("", word) for word in _ASCII_WORDS.findall(text.lower())]
    # Normalising turns ™ into letters, which must not join the word before it.
    spaced = _SYMBOLS.sub(r" \g<0> ", text)
    return _WORDS.findall(_OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKC", spaced).casefold()))


def _pieces(run: str, length: int) -> list[str]:
    return [run[start : start + length] for start in range(len(run) - length + 1)]
