"""How a connector declares its settings, and how typed values are checked."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from mesh.protocol.errors import invalid
from mesh.protocol.text import check_text, quoted

VALUE_CODE_POINTS = 8000
URL_CODE_POINTS = 2048

# Gives the value in its stored form, or raises ValueError with what it must be.
Parser = Callable[[str], str]


@dataclass(frozen=True)
class Setting:
    key: str
    help: str
    parse: Parser = str
    required: bool = False
    secret: bool = False
    generated: bool = False  # a secret that Transit makes up where none is given
    default: str = ""

    def clean(self, typed: str) -> str:
        """The value to store; empty for none."""
        text = typed.removeprefix("\ufeff").replace("\r\n", "\n").strip()
        check_text(text, f"The setting {self.key}")
        if len(text) > VALUE_CODE_POINTS:
            raise invalid(f"The setting {self.key} has more than {VALUE_CODE_POINTS:,} characters; shorten it.")
        try:
            return self.parse(text) if text else ""
        except ValueError as expected:
            # A mistyped URL may hold a password.
            found = "" if self.secret or "://" in text else f", not {quoted(text)}"
            raise invalid(f"The setting {self.key} must be {expected}{found}; correct it.") from None


INSTRUCTIONS = Setting("instructions", "Your words to the agent, shown with every message that it reads.")


def operator_chat_settings(chat_id: Parser, user_id: Parser) -> tuple[Setting, Setting]:
    """`user_id` must refuse `*`, since these people speak as the operator."""
    return (
        Setting(
            "operator_chat", "The id of a chat that gets the operator's messages, and takes its commands.", chat_id
        ),
        Setting("operator_users", "Who speaks as the operator in that chat: ids, never *.", list_of(user_id)),
    )


def clean_settings(declared: Sequence[Setting], typed: Mapping[str, str], kind: str) -> dict[str, str]:
    known = {setting.key: setting for setting in declared}
    cleaned = {}
    for name, value in typed.items():
        key = name.strip().lower().replace("-", "_")
        if key not in known:
            raise invalid(f"{quoted(name)} is not a setting of {kind}; its settings are {', '.join(known)}.")
        cleaned[key] = known[key].clean(value)
    return cleaned


def token(text: str) -> str:
    """A credential that goes into a header."""
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("ASCII with no spaces")
    return text


def matching(pattern: str, expected: str) -> Parser:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(expected)
        return text

    return parse


def one_of(*choices: str) -> Parser:
    check = matching("|".join(choices), " or ".join(choices))
    return lambda text: check(text.lower())


def seconds(least: float, most: float) -> Parser:
    def parse(text: str) -> str:
        if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not least <= float(text) <= most:
            raise ValueError(f"a number of seconds from {least:g} to {most:,g}")
        return text

    return parse


def http_url(text: str) -> str:
    expected = ValueError(f"an http:// or https:// URL of up to {URL_CODE_POINTS:,} characters, with no user or spaces")
    try:
        url = urlsplit(text)
        is_sound = url.scheme in ("http", "https") and url.hostname and url.port != 0 and "@" not in url.netloc
    except ValueError:
        raise expected from None
    if not is_sound or len(text) > URL_CODE_POINTS or not text.isprintable() or re.search(r"[\s\\]", text):
        raise expected
    return url.scheme + text[len(url.scheme) :]


def base_url(text: str) -> str:
    """A URL to which paths are added; stored without its last slash."""
    url = http_url(text)
    if re.search("[?#]", url):
        raise ValueError("a URL with no query")
    return url.rstrip("/")


def list_of(parse: Parser, separators: str = r"[\s,;]+") -> Parser:
    def parse_list(text: str) -> str:
        try:
            return ",".join(parse(item.strip()) for item in re.split(separators, text) if item.strip())
        except ValueError as expected:
            raise ValueError(f"a comma-separated list, each item {expected}") from None

    return parse_list


def items(stored: str) -> list[str]:
    return stored.split(",") if stored else []


def allows(stored: str, *identities: str) -> bool:
    """Whether an allow-list holds `*` or one of these."""
    return not {"*", *(identity.lower() for identity in identities)}.isdisjoint(items(stored.lower()))
