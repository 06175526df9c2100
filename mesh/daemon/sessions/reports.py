"""What sessions that pull have last reported. No adapter would say it again after a restart, so it is kept on disk."""

from typing import NamedTuple

import msgspec

from mesh.daemon.sessions.model import Session
from mesh.daemon.spool.database import Spool

_FACT = "reports"


class _Report(NamedTuple):
    status: str
    attention: str
    detail: str
    title: str


class Reports:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._reports = msgspec.json.decode(spool.fact(_FACT) or "{}", type=dict[str, _Report])

    def restore(self, session: Session) -> None:
        if report := self._reports.get(_key(session)):
            session.pulls = True
            session.status, session.attention, session.detail, session.title = report

    def save(self, session: Session) -> None:
        before = self._reports.pop(_key(session), None)
        if session.pulls and session.is_live:
            self._reports[_key(session)] = _Report(session.status, session.attention, session.detail, session.title)
        if before != self._reports.get(_key(session)):
            self._spool.set_fact(_FACT, msgspec.json.encode(self._reports).decode())


def _key(session: Session) -> str:
    return f"{session.harness}:{session.id}"
