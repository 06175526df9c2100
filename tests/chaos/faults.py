"""What can go wrong, in a seeded order. The seed fixes the faults, not what each process is doing as one hits."""

import contextlib
import random
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

import psutil

from tests.support.basics import TRANSIT
from tests.support.http import fetch

_AT_ONCE = 3
_START_SECONDS = 300
_PAST_THE_TIMEOUTS_SECONDS = 32


class Fault(NamedTuple):
    kind: str
    target: str
    weight: float
    inflict: Callable[[], object]  # gives False where there was nothing to hit
    mend: Callable[[], object]


def of_process(part, node, weight):
    def kill():
        node.process.kill()  # itself alone: its children must notice
        node.process.wait()

    def start():
        """Like a service manager: a hub that finds its database away says so and ends."""
        node.process = node.spawn([TRANSIT, *node.command])
        deadline = time.monotonic() + _START_SECONDS
        while part == "hub" and fetch(f"http://127.0.0.1:{node.command[2]}/healthz")[0] != 200:
            assert time.monotonic() < deadline, node.log.read_text()[-300:]
            time.sleep(0.3)
            if node.process.poll() is not None:
                node.process = node.spawn([TRANSIT, *node.command])

    def send(number):
        return lambda: node.process.send_signal(number)

    return [
        Fault(f"kill {part}", node.name, weight, kill, start),
        Fault(f"freeze {part}", node.name, 1.5 * weight, send(signal.SIGSTOP), send(signal.SIGCONT)),
    ]


def of_child(part, hub, last_word, weight):
    """The hub starts these again itself."""
    frozen = []

    def send(number, processes):
        for each in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.send_signal(number)
        return bool(processes)

    def family():
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(hub.process.pid).children():
                if child.cmdline()[-1].endswith(last_word):
                    return [child, *child.children(recursive=True)]
        return []

    def freeze():
        frozen[:] = family()
        return send(signal.SIGSTOP, frozen)

    target = f"{hub.name}'s {part}"
    return [
        Fault(f"kill {part}", target, weight, lambda: send(signal.SIGKILL, family()[:1]), lambda: None),
        Fault(f"freeze {part}", target, weight, freeze, lambda: send(signal.SIGCONT, frozen)),
    ]


def of_service(part, service, weight):
    def send(number):
        return lambda: service.signal(number)

    return [
        Fault(f"kill {part}", part, weight, service.kill, service.start),
        Fault(f"freeze {part}", part, weight, send(signal.SIGSTOP), send(signal.SIGCONT)),
    ]


def of_adapter(agent, weight):
    return [
        Fault("kill adapter", agent.address, weight, agent.kill, agent.start),
        Fault("freeze adapter", agent.address, weight, agent.awake.clear, agent.awake.set),
    ]


def of_link(name, proxy, weight):
    return [
        Fault("cut link", f"{name}'s link", weight, proxy.cut, proxy.mend),
        Fault("stall link", f"{name}'s link", weight, proxy.stall, proxy.mend),
    ]


class Nemesis:
    def __init__(self, faults, seed, pause, log):
        self._faults, self._chance, self._pause, self._log = faults, random.Random(seed), pause, log
        self._slots, self._targets = threading.Semaphore(_AT_ONCE), defaultdict(threading.Lock)
        self._threads, self._over = [], threading.Event()
        self.inflicted, self.surprises = Counter(), []

    def strike(self):
        [fault] = self._chance.choices(self._faults, [each.weight for each in self._faults])
        is_long = self._chance.random() < 0.04 and not fault.kind.startswith("kill")
        seconds = _PAST_THE_TIMEOUTS_SECONDS if is_long else self._chance.uniform(0.05, 3)
        time.sleep(self._chance.uniform(0, 2 * self._pause))
        self._slots.acquire()
        self._threads.append(threading.Thread(target=self._inflict, args=[fault, seconds], daemon=True))
        self._threads[-1].start()

    def relent(self):
        self._over.set()
        for thread in self._threads:
            thread.join()

    def _inflict(self, fault, seconds):
        try:
            with self._targets[fault.target]:
                if not self._over.is_set() and fault.inflict() is not False:
                    self.inflicted[fault.kind] += 1
                    self._log(f"{fault.kind}: {fault.target}, for {seconds:.1f} s")
                    self._over.wait(seconds)
                    fault.mend()
        except Exception as failure:
            self.surprises.append(f"after {fault.kind}: {failure!r}")
        finally:
            self._slots.release()
