"""Shares what a process has among its callers, so that none of them can stop the others."""

import asyncio
import contextlib
import weakref
from collections import Counter
from collections.abc import Hashable, Iterator

from mesh.protocol.errors import TransitError


class Allowance:
    """Limits how much of one thing each holder has in use at a time."""

    def __init__(self, limit: int, what: str) -> None:
        self._limit = limit
        self._what = what
        self._in_use: Counter[Hashable] = Counter()

    @contextlib.contextmanager
    def using(self, holder: Hashable, amount: int = 1) -> Iterator[None]:
        if self._in_use[holder] + amount > self._limit:
            message = f"You may have {self._limit:,} {self._what}; retry when some have ended."
            raise TransitError("rate_limited", message)
        self._in_use[holder] += amount
        try:
            yield
        finally:
            self._in_use[holder] -= amount
            if not self._in_use[holder]:
                del self._in_use[holder]


class Turns:
    """Lets each holder use a few of some shared threads at a time. The rest of its work waits, behind nobody else's."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._turns: weakref.WeakValueDictionary[Hashable, asyncio.Semaphore] = weakref.WeakValueDictionary()

    def of(self, holder: Hashable) -> asyncio.Semaphore:
        return self._turns.setdefault(holder, asyncio.Semaphore(self._at_once))
