"""A killed process leaves its writes with the kernel, and a power cut does not. So these watch the system calls."""

import re
import shutil
import signal
import subprocess

import pytest

from tests.support.basics import until
from tests.support.mesh import Mesh, Node

_CALL = re.compile(r"(?P<thread>\d+) +(?:(?P<name>\w+)\(\d+<(?P<file>[^>]*)>|<\.\.\. \w+ resumed>)")


class Traced(Node):
    def spawn(self, command, env=None, **options):
        self.trace = self.mesh.root / f"{self.name}.trace"
        if command[1:] == self.command:
            calls = "trace=pwrite64,fsync,fdatasync,write,sendto,sendmsg"
            command = ["strace", "--seccomp-bpf", "-f", "-y", "-s", "8192", "-e", calls, "-o", self.trace, *command]
        return super().spawn(command, env, **options)


def story(trace, id, log):
    """What happened to this id, up to the first time that it left the process."""
    steps, syncing = [], set()
    for line in trace.splitlines():
        if not (call := _CALL.match(line)):
            continue
        in_log = (call["file"] or "").endswith(log)
        if in_log and call["name"] in ("pwrite64", "write") and id in line and not steps:
            steps.append("written")
        elif in_log and call["name"] in ("fsync", "fdatasync") and steps:
            syncing.add(call["thread"])
        elif (call["file"] or "").startswith("socket:") and id in line:
            return [*steps, "told"]
        if call["thread"] in syncing and line.endswith("= 0"):
            syncing.clear()
            steps[1:] = ["synced"]
    return steps


def assert_synced_first(node, ids, log):
    for id in ids:
        until(lambda id=id: "told" in story(node.trace.read_text(), id, log), "the trace")
        assert story(node.trace.read_text(), id, log) == ["written", "synced", "told"]


@pytest.fixture(scope="module")
def traced(ready_ledger):
    if not shutil.which("strace") or subprocess.run(["strace", "-o", "/dev/null", "true"]).returncode:
        pytest.skip("needs strace, and the right to trace a child")
    mesh = Mesh()
    command, mesh.hub = [*mesh.hub.command, "--no-daemon"], Traced(mesh, "alpha")
    mesh.hub.command = command
    with mesh:
        mesh.beta = Traced(mesh, "beta")
        mesh.beta.cli("enroll", "--url", mesh.url, "--code", mesh.hub.cli("host", "add", "beta")["code"])
        mesh.beta.start()
        mesh.ann, mesh.bob = mesh.beta.bare_agent(), mesh.beta.bare_agent()
        yield mesh


def test_the_hub_syncs_before_it_answers_a_host_a_guest_or_a_webhook(traced):
    guest, source = traced.guest("--contact", traced.bob.address), traced.source(traced.bob.address)
    ids = []
    for _ in range(3):
        ids.append(traced.bob.send_message(to=guest.address, message="from a host")["id"])
        ids.append(guest.send_message(to=traced.bob.address, message="from a guest")["id"])
        ids.append(source.deliver())
    assert_synced_first(traced.hub, ids, "ledger.sqlite3-wal")


def test_the_daemon_syncs_before_it_answers_spooled_or_injects(traced):
    traced.hub.kill(signal.SIGKILL)
    sent = [traced.ann.send_message(to=to, message="hub away") for to in (traced.bob.address, "cat@far") * 3]
    assert {each["status"] for each in sent} == {"spooled"}
    assert_synced_first(traced.beta, [each["id"] for each in sent], "spool.sqlite3-wal")


def test_an_answer_that_overtakes_the_sync_is_noticed():
    trace = """\
7 pwrite64(5</data/spool.sqlite3-wal>, "tx_1", 4096, 56) = 4096
7 fdatasync(5</data/spool.sqlite3-wal> <unfinished ...>
6 sendto(9<socket:[1]>, "tx_1", 4, 0, NULL, 0) = 4
7 <... fdatasync resumed>) = 0"""
    assert story(trace, "tx_1", "spool.sqlite3-wal") == ["written", "told"]
