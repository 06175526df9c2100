"""Holds real results against the shapes that the protocol's page gives."""

import re

from mesh.ledger.delivery.notices import Words
from mesh.models import Message
from mesh.protocol.shapes import FORMATS, RECORDS, RESULTS

NOTICE_KINDS = set(Message.Kind.values) - {"dm", "room", "channel"}
_PLAIN = {"text": str, "integer": int, "boolean": bool, "object": dict, "null": type(None)}


def check_result(tool, result):
    check_record(result, RESULTS[tool])


def check_record(record, shape):
    types = {name.removesuffix("?"): type for name, type in shape.items()}
    assert {name for name in shape if not name.endswith("?")} <= record.keys() <= types.keys(), record
    if record.get("kind") in NOTICE_KINDS:
        templates = [words.template for words in Words if words.kind == record["kind"]]
        assert any(re.fullmatch(re.sub(r"\\{\w+\\}", ".*", re.escape(each)), record["body"]) for each in templates), (
            record
        )
    for name, value in record.items():
        assert any(_fits(value, each) for each in types[name].split(" or ")), (name, value)


def _fits(value, declared):
    if declared in _PLAIN:
        return type(value) is _PLAIN[declared]
    if declared in FORMATS:
        return isinstance(value, str) and bool(re.fullmatch(FORMATS[declared].pattern, value))
    if declared.startswith("["):
        return isinstance(value, list) and all(_fits(item, declared[1:-1]) for item in value)
    if declared in RECORDS and isinstance(value, dict):
        check_record(value, RECORDS[declared])
        return True
    return declared == repr(value)
