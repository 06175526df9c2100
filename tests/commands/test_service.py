import os
import plistlib
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from adapters.services.launchd import Launchd
from adapters.services.systemd import Systemd
from mesh.client.folder import DataFolder
from tests.support.basics import TIMEOUT, until
from tests.support.http import free_port

pytestmark = pytest.mark.processes

on_linux = pytest.mark.skipif(sys.platform == "darwin", reason="it expects systemd")


@pytest.fixture
def systemctl(machine):
    """Gives the calls that changed something."""
    log = machine.root / "calls"
    log.touch()
    machine.program("systemctl", f'case $2 in show) ;; is-active) exit 3;; *) echo "$*" >> "{log}";; esac')
    return lambda: log.read_text().splitlines()


@on_linux
def test_it_writes_a_private_unit_starts_it_and_takes_it_away_again(machine, systemctl):
    install = ["service", "install", "--port", "9000", "--tls-cert", "c.pem", "--tls-key", "k.pem"]
    made = machine.json(*install, TRANSIT_SECRET_KEY="hunter2")
    unit = Path(made["path"])
    assert (made["changed"], made["started"]) == ([str(unit)], True)
    assert (unit.parent, unit.stat().st_mode & 0o777) == (machine.home / ".config/systemd/user", 0o600)
    lines = unit.read_text().splitlines()
    assert {f'Environment="TRANSIT_DATA_DIR={machine.data}"', "Environment=TRANSIT_SECRET_KEY=hunter2"} <= set(lines)
    assert any(line.startswith(("Environment=PATH=", 'Environment="PATH=')) for line in lines)
    [start] = [shlex.split(line.removeprefix("ExecStart=")) for line in lines if line.startswith("ExecStart=")]
    tls = ["--tls-cert", f"{machine.root}/c.pem", "--tls-key", f"{machine.root}/k.pem"]
    assert start == [*machine.launch, "serve", "--port", "9000", *tls]
    assert systemctl() == ["--user daemon-reload", f"--user enable {unit.name}", f"--user restart {unit.name}"]

    again = machine.run(*install, TRANSIT_SECRET_KEY="hunter2").stdout
    assert "is up to date" in again and "hunter2" not in again
    assert machine.json("service", "uninstall") == {"changed": [str(unit)]}
    assert systemctl()[-1] == f"--user disable --now {unit.name}"
    assert machine.json("service", "uninstall") == {"changed": []}


@on_linux
def test_it_is_looked_at_restarted_and_removed_with_everything_else(machine, systemctl):
    assert not machine.json("service", "status")["installed"]
    assert "transit service install" in machine.json("service", "restart", status=1)["error"]["message"]
    unit = Path(machine.json("service", "install", "--no-start")["path"])
    status = machine.json("service", "status")
    assert (status["installed"], status["running"], systemctl()) == (True, False, [])
    machine.json("service", "restart")
    assert systemctl()[-1] == f"--user restart {unit.name}"

    plugin = machine.json("install", "pi")["changed"]
    machine.json("uninstall", "--all", "pi", status=2)
    assert {*plugin, str(unit)} == set(machine.json("uninstall", "--all")["changed"])
    assert not unit.exists() and f"stay in {machine.data}" in machine.run("uninstall", "--all").stdout


def test_an_enrolled_machine_gets_the_daemon_and_never_a_second_hub(machine):
    assert "transit enroll" in machine.json("service", "install", "daemon", status=1)["error"]["message"]
    machine.data.mkdir()
    (machine.data / "host.json").write_text("{}")
    machine.json("service", "install", "serve", status=1)
    machine.json("service", "install", "--port", "9000", status=2)
    assert machine.files() == {}
    made = machine.json("service", "install")
    assert (made["command"], made["started"]) == ([*machine.launch, "daemon"], False)


@on_linux
def test_a_service_that_cannot_be_started_is_a_failure(machine):
    machine.program("systemctl", '[ "$2" != enable ] || { echo Unit is masked >&2; exit 1; }')
    assert "Unit is masked" in machine.json("service", "install", status=1)["error"]["message"]


def test_it_keeps_the_shells_proxy_and_certificates_and_shows_no_password(machine):
    variables = {"HTTPS_PROXY": "http://me:hunter2@proxy:3128", "no_proxy": "intranet", "SSL_CERT_FILE": "/ca.pem"}
    assert "hunter2" not in machine.run("service", "install", **variables).stdout
    [definition] = [content.decode() for content in machine.files().values() if content]
    assert all(name in definition and value in definition for name, value in variables.items())


def test_the_service_and_its_daemon_run_whatever_the_python_variables(machine):
    command = machine.json("service", "install", "--port", str(free_port()))["command"]
    with subprocess.Popen(command, env=machine.env | machine.another_pythons_variables(), cwd=machine.root) as hub:
        try:
            until(lambda: hub.poll() is not None or (machine.data / "transit.sock").exists(), "the daemon", 6 * TIMEOUT)
            assert hub.poll() is None
        finally:
            hub.terminate()


def test_a_bad_setting_is_refused_before_anything_is_written(machine):
    error = machine.json("service", "install", status=1, TRANSIT_SEND_RATE="fast")["error"]
    assert "TRANSIT_SEND_RATE" in error["message"]
    assert machine.files() == {}


def test_each_data_folder_has_a_service_of_its_own():
    folders = [Path.home() / ".local/share/transit", Path("/a"), Path("/b")]
    names = [Systemd(DataFolder(folder)).path.name for folder in folders]
    assert names[0] == "transit.service" and len(set(names)) == 3


def test_text_stays_text_in_a_unit():
    unit = Systemd(DataFolder(Path("/d"))).definition(["/a b/transit", "$HOME%h", ";"], {"X": 'a"\\\nUser=b$c'})
    assert 'ExecStart="/a b/transit" "$$HOME%%h" ";"\nEnvironment="X=a\\x22\\x5c\\x0aUser=b$c"\n' in unit


def test_a_launchd_agent_is_replaced_in_the_users_own_domain(machine, monkeypatch):
    log = machine.root / "calls"
    machine.program("launchctl", f'[ "$1" != print ] && echo "$*" >> "{log}"')
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    launchd = Launchd(DataFolder(machine.home / ".local/share/transit"))
    agent = plistlib.loads(launchd.definition(["/a b/transit", "daemon"], {"X": "<&>"}).encode())
    assert (agent["ProgramArguments"], agent["EnvironmentVariables"]) == (["/a b/transit", "daemon"], {"X": "<&>"})
    assert agent["ProcessType"] == "Interactive"
    assert launchd.path == machine.home / "Library/LaunchAgents" / f"{agent['Label']}.plist"
    launchd.start()
    domain = f"gui/{os.getuid()}"
    assert log.read_text().splitlines() == [f"bootout {domain}/local.transit", f"bootstrap {domain} {launchd.path}"]
