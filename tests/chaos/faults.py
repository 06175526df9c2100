"""What can go wrong with a process, a session or a link."""

import contextlib
import random
import signal
import time

import psutil

from tests.chaos.nemesis import Fault
from tests.chaos.players import PATIENCE_SECONDS
from tests.support.basics import TRANSIT
from tests.support.http import fetch

_SLOW_LINKS = (32_000, 64_000, 256_000)  # bits a second
_CHILD_SECONDS = 30  # A hub starts its task cluster late, and here it seldom lives long.


def start(node):
    """Like a service manager: a hub that finds its database away says so and ends."""
    node.process = node.spawn([TRANSIT, *node.command])
    deadline = time.monotonic() + PATIENCE_SECONDS
    while node.command[0] == "serve" and fetch(f"http://127.0.0.1:{node.command[2]}/healthz")[0] != 200:
        assert time.monotonic() < deadline, node.log.read_text()[-300:]
        time.sleep(0.3)
        if node.process.poll() is not None:
            node.process = node.spawn([TRANSIT, *node.command])


def kill(node):
    node.process.send_signal(signal.SIGKILL)  # itself alone: its children must notice
    node.process.wait()


def signal_all(processes, number):
    for each in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            each.send_signal(number)


def of_process(part, node, weight):
    def send(number):
        return lambda: node.process.send_signal(number)

    freeze = _between(send(signal.SIGSTOP), send(signal.SIGCONT))
    return [
        Fault(f"kill {part}", node.name, weight, _between(lambda: kill(node), lambda: start(node))),
        Fault(f"freeze {part}", node.name, weight, freeze, may_be_long=True),
    ]


def of_child(part, hub, last_word, weight):
    """The hub starts these again itself."""

    def family():
        deadline = time.monotonic() + _CHILD_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(hub.process.pid).children():
                    if "".join(child.cmdline()).endswith(last_word):
                        return [child, *child.children(recursive=True)]
            time.sleep(0.5)
        return []

    def kill_child(last):
        signal_all(child := family()[:1], signal.SIGKILL)
        return bool(child)

    def freeze(last):
        if not (frozen := family()):
            return False
        signal_all(frozen, signal.SIGSTOP)
        last()
        signal_all(frozen, signal.SIGCONT)
        return True

    target = f"{hub.name}'s {part}"
    return [
        Fault(f"kill {part}", target, weight, kill_child),
        Fault(f"freeze {part}", target, weight, freeze, may_be_long=True),
    ]


def of_service(part, service, weight):
    freeze = _between(lambda: service.signal(signal.SIGSTOP), lambda: service.signal(signal.SIGCONT))
    return [
        Fault(f"kill {part}", part, weight, _between(service.kill, service.start)),
        Fault(f"freeze {part}", part, weight, freeze, may_be_long=True),
    ]


def of_session(agent, weight):
    """The agent's conversation is looked up each time, because a take-over gives it another."""
    kill_session = _between(lambda: agent.conversation.kill(), lambda: agent.conversation.start())
    return [
        Fault("kill session", agent.address, 2 * weight, kill_session),
        *_suspensions("suspend session", agent, weight, lambda: agent.conversation.suspend()),
    ]


def of_waiting_session(agent, weight):
    return _suspensions("suspend in a wait", agent, weight, lambda: agent.conversation.suspend_in_a_wait())


def of_adapter(agent, weight):
    def refusing(code):
        def inflict(last):
            conversation = agent.conversation
            before, conversation.refusal = conversation.refused, code
            last()
            conversation.refusal = None
            return conversation.refused > before

        return inflict

    return [
        Fault("hold deliveries", agent.address, weight, refusing("busy"), (0.5, 2.5), may_be_long=True),
        Fault("refuse deliveries", agent.address, weight, refusing("write_failed"), (0.5, 2.5)),
        Fault("refuse one for good", agent.address, weight / 2, refusing("unwanted"), (0.5, 2.5)),
    ]


def of_link(name, proxy, weight):
    def throttle(last):
        before = proxy.slowed_bytes
        proxy.throttle(random.choice(_SLOW_LINKS))
        last()
        proxy.mend()
        return proxy.slowed_bytes > before

    target = f"{name}'s link"
    return [
        Fault("cut link", target, weight, _between(proxy.cut, proxy.mend), may_be_long=True),
        Fault("stall link", target, weight, _between(proxy.stall, proxy.mend), may_be_long=True),
        Fault("throttle link", target, weight, throttle, (1, 5), may_be_long=True),
    ]


def _suspensions(kind, agent, weight, suspend):
    def kill_and_start():
        agent.conversation.kill()
        agent.conversation.start()

    resumed = _between(suspend, lambda: agent.conversation.resume())
    return [
        Fault(f"{kind}, then resume", agent.address, weight, resumed, (0.5, 2.5), may_be_long=True),
        Fault(f"{kind}, then kill", agent.address, weight, _between(suspend, kill_and_start), (0.5, 2.5)),
    ]


def _between(break_it, mend_it):
    def inflict(last):
        break_it()
        last()
        mend_it()

    return inflict
