"""Whether today's answer honours a release's: it may say more, and must not say less or something else."""

import re

# What is made afresh in each run: ids, tokens, keys, enrolment codes, signed URLs and times.
MINTED = re.compile(
    r"((?<=loads/)[\w.-]+|\b(?:tx|dlv|req|att|ag|host|spool|call)_[0-9a-f]{12}\b|\b(?:tr[dgs]|whs)_[0-9a-f]{48}\b|\b[0-9a-f]{32}\b"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[a-z2-9]{5}(?:-[a-z2-9]{5}){3}\b|sha256:[0-9a-f]{8}\b"
    r"|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)"
)
# Words for people, and what the moment or the version decides. Only their type is promised.
_FREE = {
    *("content", "explanation", "findings", "warning", "description"),
    *("version", "hub_ver", "hub_version", "generation", "seen_at", "clock_skew_seconds", "bytes"),
}
_NOTICE = re.compile(r"undeliverable|room\.backlog|contact\.\w+")
_MAY_GROW = {"choices", "features", "metrics", "permissions"}
_MAY_SHRINK = {"required"}
_MISSING = object()


class Comparison:
    """It learns what today's run calls each thing that the recorded run minted, and holds it to that."""

    def __init__(self, stored=(), stored_at=""):
        self.today = {token: token for token in stored}
        self._stored_at = stored_at

    def differences(self, recorded, actual):
        """None of an answer that differs is learnt."""
        known = dict(self.today)
        if found := list(self._compare(recorded, actual, "")):
            self.today = known
        return found

    def translate(self, recorded):
        """A recorded request, as it must read today."""
        if isinstance(recorded, dict):
            return {key: self.translate(value) for key, value in recorded.items()}
        if isinstance(recorded, list):
            return [self.translate(value) for value in recorded]
        if isinstance(recorded, str):
            return MINTED.sub(lambda token: self.today.setdefault(token[0], token[0]), recorded)
        return recorded

    def _compare(self, recorded, actual, path):
        key = path.rpartition(".")[2]
        if actual is _MISSING:
            yield f"{path} is gone"
        elif _kind(recorded) is not _kind(actual):
            yield f"{path} was {recorded!r}, and is {actual!r}"
        elif key in _FREE or path.endswith(".error.message") or (key == "error" and isinstance(recorded, str)):
            return
        elif key == "envelope" and re.match(f'.* kind="(?:{_NOTICE.pattern})"', str(recorded)):
            yield from self._compare(recorded.partition("\n")[0], actual.partition("\n")[0], f"{path}'s tag")
        elif isinstance(recorded, dict):
            for name, value in _without_notice_words(recorded).items():
                yield from self._compare(value, actual.get(name, _MISSING), f"{path}.{name}")
        elif isinstance(recorded, list):
            yield from self._compare_lists(recorded, actual, path, key)
        elif not (self._is_same_text(recorded, actual) if isinstance(recorded, str) else recorded == actual):
            yield f"{path} was {recorded!r}, and is {actual!r}"

    def _compare_lists(self, recorded, actual, path, key):
        if key in _MAY_GROW:
            yield from (f"{path} has lost {item!r}" for item in recorded if item not in actual)
        elif key in _MAY_SHRINK:
            yield from (f"{path} has gained {item!r}" for item in actual if item not in recorded)
        elif len(recorded) != len(actual):
            yield f"{path} had {len(recorded)} items, and has {len(actual)}: {actual!r}"
        else:
            for index, pair in enumerate(zip(recorded, actual, strict=True)):
                yield from self._compare(*pair, f"{path}[{index}]")

    def _is_same_text(self, recorded, actual):
        then, now = MINTED.split(recorded), MINTED.split(actual)
        return then[::2] == now[::2] and all(map(self._is_same_token, then[1::2], now[1::2]))

    def _is_same_token(self, then, now):
        if then.endswith("Z") and then[4] == "-":
            return then == now or then > self._stored_at < now
        return self.today.setdefault(then, now) == now


def _without_notice_words(fields):
    is_notice = _NOTICE.fullmatch(str(fields.get("kind")))
    return {name: value for name, value in fields.items() if not (is_notice and name == "body")}


def _kind(value):
    return float if type(value) is int else type(value)
