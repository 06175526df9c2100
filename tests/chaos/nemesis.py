"""Inflicts faults, several at once. The seed fixes the draws, not what each process is doing as one hits."""

import contextlib
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

_AT_ONCE = 5
_PAST_THE_TIMEOUTS_SECONDS = 32
_LONG_SHARE = 0.015


class Fault(NamedTuple):
    """`inflict` is given a function that returns when the fault has lasted long enough. It breaks its target, calls
    that function, and mends the target. It gives False if there was nothing to hit, and then does not count."""

    kind: str
    target: str
    weight: float
    inflict: Callable[[Callable[[], None]], object]
    seconds: tuple[float, float] = (0.05, 2.5)
    may_be_long: bool = False


class Targets:
    """Keeps two faults off one target. Several targets are taken all at once, so faults cannot deadlock."""

    def __init__(self):
        self._taken, self._wanted, self._changed = set(), Counter(), threading.Condition()

    def try_to_take(self, target):
        with self._changed:
            if target in self._taken or self._wanted[target]:
                return False
            self._taken.add(target)
            return True

    def give_back(self, *targets):
        with self._changed:
            self._taken -= set(targets)
            self._changed.notify_all()

    @contextlib.contextmanager
    def holding(self, *targets):
        with self._changed:
            self._wanted.update(targets)
            self._changed.wait_for(lambda: self._taken.isdisjoint(targets))
            self._wanted.subtract(targets)
            self._taken.update(targets)
        try:
            yield
        finally:
            self.give_back(*targets)


class Nemesis:
    def __init__(self, faults, targets, seed, pause, log):
        self._faults, self._targets, self._pause, self._log = faults, targets, pause, log
        self._chance, self._slots = random.Random(seed), threading.Semaphore(_AT_ONCE)
        self._threads, self._over = [], threading.Event()
        self.inflicted, self.surprises = Counter(), []
        # A run opens with one fault of each kind, so that a short one has them all.
        self.untried_kinds = sorted({fault.kind for fault in faults})
        self._chance.shuffle(self.untried_kinds)

    def strike(self):
        time.sleep(self._chance.uniform(0, 2 * self._pause))
        if not self._slots.acquire(timeout=1):
            return
        if not (fault := self._draw()):
            self._slots.release()
            return
        is_long = self._chance.random() < _LONG_SHARE and fault.may_be_long
        seconds = _PAST_THE_TIMEOUTS_SECONDS if is_long else self._chance.uniform(*fault.seconds)
        self._threads.append(threading.Thread(target=self._inflict, args=[fault, seconds], daemon=True))
        self._threads[-1].start()

    def relent(self):
        self._over.set()
        for thread in self._threads:
            thread.join()

    def _draw(self):
        """Gives a fault whose target it has taken, or None if the one that it drew is busy."""
        for kind in self.untried_kinds:
            fault = self._chance.choice([each for each in self._faults if each.kind == kind])
            if self._targets.try_to_take(fault.target):
                self.untried_kinds.remove(kind)
                return fault
        [fault] = self._chance.choices(self._faults, [each.weight for each in self._faults])
        return fault if self._targets.try_to_take(fault.target) else None

    def _inflict(self, fault, seconds):
        try:
            self._log(f"{fault.kind}: {fault.target}")
            if fault.inflict(lambda: self._over.wait(seconds)) is False:
                self._log(f"  missed: {fault.kind}: {fault.target}")
            else:
                self.inflicted[fault.kind] += 1
                self._log(f"  over: {fault.kind}: {fault.target}")
        except Exception as failure:
            self.surprises.append(f"in {fault.kind} of {fault.target}: {failure!r}")
            self._log(self.surprises[-1])
        finally:
            self._targets.give_back(fault.target)
            self._slots.release()
