"""The quick part of `make test-as-macos`: each way in which macOS differs, once."""

import contextlib
import errno
import fcntl
import os
import shutil
import subprocess
import sys
import time

import psutil
import pytest

from adapters.harnesses import HARNESSES
from mesh.client import processes, system
from mesh.client.folder import write_private
from mesh.daemon import hub_link
from mesh.daemon.sessions.processes import KnownHarnesses
from tests.commands.test_doctor import HEALTHY
from tests.macos import answers, environment
from tests.support.agents import status_of
from tests.support.basics import until
from transit_site.commands.talk.checks import checks_of

pytestmark = [
    pytest.mark.processes,
    pytest.mark.skipif(
        sys.platform != "linux" or psutil.version_info < (7, 1),
        reason="it substitutes the answers of psutil 7.1 on Linux",
    ),
]
KNOWN = KnownHarnesses(HARNESSES.values())


@pytest.fixture
def macos(monkeypatch):
    answers.substitute(psutil, answers.boot_time(), monkeypatch.setattr)


@contextlib.contextmanager
def running(shell):
    with subprocess.Popen([shell, "-c", "echo; read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        yield child.pid


def test_a_correction_of_the_clock_ends_no_process(macos):
    with running("/bin/sh") as pid:
        process = KNOWN.ancestry(pid)[0].process
        before = psutil.Process(pid).create_time()
        until(lambda: psutil.Process(pid).create_time() > before + 0.02, "a correction")
        assert process.is_running()
        assert system.started_at(psutil.Process(pid)) <= time.time()
    assert not process.is_running()


def test_claude_code_is_recognised_though_it_is_named_after_its_version(macos, tmp_path):
    (program := tmp_path / "claude/versions/2.1.358").parent.mkdir(parents=True)
    shutil.copy("/bin/sh", program)
    with running(program) as pid:
        assert KNOWN.ancestry(pid)[0].has_adapter


def test_a_program_is_known_by_the_link_that_started_it(macos, tmp_path):
    (link := tmp_path / "codex").symlink_to("/bin/sh")
    with running(link) as pid:
        assert psutil.Process(pid).name() != "codex"
        assert "codex" in processes.program_names(psutil.Process(pid))


@pytest.mark.parametrize("error", [SystemError(), OSError(0, "Undefined error")])
def test_arguments_that_the_kernel_withholds_hide_no_ancestor(monkeypatch, error):
    def withheld(process):
        raise error

    whole = [ancestor.process for ancestor in KNOWN.ancestry(os.getpid())]
    monkeypatch.setattr(psutil.Process, "cmdline", withheld)
    monkeypatch.setattr(psutil.Process, "environ", withheld)
    assert [ancestor.process for ancestor in KNOWN.ancestry(os.getpid())] == whole
    assert whole[0].environment() == {}


@pytest.mark.parametrize("is_supported", [True, False])
def test_a_file_and_its_folder_are_flushed_past_the_drives_cache(monkeypatch, tmp_path, is_supported):
    calls = []

    def control(descriptor, command):
        calls.append(command)
        if not is_supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    write_private(tmp_path / "host.json", b"{}")
    assert calls == ([51] if is_supported else [51, "fsync"]) * 2


@pytest.mark.parametrize(
    "failure",
    [
        OSError(errno.EHOSTUNREACH, "Connect call failed ('192.168.1.5', 7420)"),
        OSError(f"Multiple exceptions: [Errno {errno.EHOSTUNREACH}] Connect call failed, [Errno 22] The same"),
    ],
)
@pytest.mark.parametrize("is_macos", [True, False])
def test_doctor_shows_why_the_hub_is_out_of_reach_and_names_the_setting(monkeypatch, failure, is_macos):
    monkeypatch.setattr(system, "IS_MACOS", is_macos)
    state, error = hub_link._explain(failure, "https://192.168.1.5:7420")
    status = HEALTHY | {"connected": False, "link_state": state.value, "link_error": error}
    [check] = [check for check in checks_of(status, "transit daemon") if check.name == "hub"]
    assert "No route to host" in check.detail
    assert ("Privacy & Security > Local Network" in check.fix) == is_macos


def test_a_daemon_keeps_its_sessions_through_corrections_and_a_restart(mesh, tmp_path):
    transit = environment.make(tmp_path).with_name("transit")

    def restart():
        mesh.beta.kill()
        mesh.beta.process = mesh.beta.spawn([transit, "daemon"])
        until(mesh.beta.bare_session().connect, "the daemon").close()

    restart()
    ann, bob = mesh.hub.bare_agent(), mesh.beta.bare_agent()
    assert ann.send_message(to=bob.address, message="hello")["id"] == bob.receive().id
    restart()
    assert bob.whoami()["address"] == bob.address
    bob.process.kill()
    until(lambda: status_of(bob.address, ann) == "offline", "the end of the session")
