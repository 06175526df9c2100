import socket
from contextlib import suppress

import pytest

from mesh import __version__
from mesh.client.daemon_client import call_daemon
from mesh.client.folder import DataFolder, write_record
from mesh.protocol.errors import TransitError
from tests.support.basics import until
from transit_site.commands.talk.checks import checks_of

HEALTHY = {
    "connected": True,
    "spool": 0,
    "agents": [],
    "version": __version__,
    "hub_version": __version__,
    "hub_url": "https://hub.example.com",
    "clock_skew_seconds": -0.4,
    "link_state": "connected",
    "link_error": None,
    "problems": [],
}


def findings(report):
    return {check["name"]: check for check in report["checks"] if check["status"] != "ok"}


def test_it_follows_a_host_through_an_outage_and_a_revocation(machine, own_mesh):
    node = own_mesh.host("beta")

    def doctor(exit_status):
        return machine.json("doctor", status=exit_status, TRANSIT_DATA_DIR=str(node.data))

    def status():
        with suppress(TransitError):
            return call_daemon(DataFolder(node.data), "status")
        return {}

    until(lambda: status().get("connected"), "the link")
    report = doctor(0)
    assert report["ok"] and not findings(report)
    assert {"enrolment", "daemon", "hub", "clock", "versions"} <= {check["name"] for check in report["checks"]}

    own_mesh.hub.cli("host", "revoke", "beta")
    until(lambda: status().get("link_state") == "revoked", "the revocation")
    assert "transit enroll --force" in findings(doctor(1))["hub"]["fix"]

    own_mesh.hub.kill()
    node.kill()
    assert "Start `transit daemon`" in findings(doctor(1))["daemon"]["fix"]
    node.start()
    until(lambda: status().get("link_state") == "unreachable", "a try to reach the hub")
    hub = findings(doctor(1))["hub"]
    assert own_mesh.url in hub["detail"] and "transit serve" in hub["fix"]


@pytest.mark.processes
def test_a_hub_that_runs_no_daemon_is_judged_by_itself(machine):
    machine.data.mkdir(mode=0o700)
    with socket.create_server(("127.0.0.1", 0)) as hub:
        write_record(DataFolder(machine.data).hub_record, {"url": f"http://127.0.0.1:{hub.getsockname()[1]}"})
        assert machine.json("doctor")["ok"]
    assert findings(machine.json("doctor", status=1)).keys() == {"hub"}


@pytest.mark.processes
def test_a_new_machine_is_told_how_to_begin_and_nothing_is_created(machine):
    done = machine.run("doctor")
    assert done.returncode == 1
    assert "FAIL  enrolment" in done.stdout and "transit serve" in done.stdout
    assert done.stderr == "These checks failed: enrolment; follow the fix of each.\n"
    assert machine.files() == {} and not machine.data.exists()


@pytest.mark.processes
def test_every_fault_is_reported_with_its_fix_whatever_else_is_wrong(machine):
    machine.json("install", "pi", "omp", "claude")
    machine.program("codex")
    machine.write(".pi/agent/extensions/transit/index.js", "// from an earlier version")
    machine.write(".claude/settings.json", "{")
    machine.data.mkdir()
    machine.data.chmod(0o755)
    (machine.data / "config.toml").write_text("send_rate = 'fast'")
    (machine.data / "host.json").write_text("[")
    found = findings(machine.json("doctor", status=1))
    assert {name: check["status"] for name, check in found.items()} == {
        "data folder": "warning",
        "settings": "failed",
        "enrolment": "failed",
        "claude": "failed",
        "pi": "failed",
        "codex": "warning",
    }
    assert all(check["fix"] for check in found.values())
    assert "index.js" in found["pi"]["detail"] and "transit install pi" in found["pi"]["fix"]


@pytest.mark.processes
def test_a_plugin_for_another_data_folder_is_stale(machine):
    machine.json("install", "codex", TRANSIT_DATA_DIR="/elsewhere")
    assert "data folder" in findings(machine.json("doctor", status=1))["codex"]["detail"]


@pytest.mark.parametrize(
    ("fault", "name", "status", "fix"),
    [
        ({"clock_skew_seconds": -400}, "clock", "failed", "network time"),
        ({"link_stalled_seconds": 31, "link_error": "No progress; check the line."}, "hub", "failed", "the line"),
        ({"duplicated": True, "link_error": "Two daemons; stop one."}, "enrolment", "failed", "Stop one."),
        ({"version": "0.0.0"}, "versions", "failed", "Restart `transit daemon`"),
        ({"hub_version": "99.0"}, "versions", "warning", "Upgrade"),
        ({"problems": ["Mail waits; clear the prompt."]}, "delivery", "warning", "Clear the prompt."),
        ({"agents": [{"address": "a@b", "harness": "pi", "adapter": None}]}, "delivery", "warning", "install pi"),
        ({"agents": [{"address": "a@b", "harness": "gemini", "adapter": None}]}, "delivery", "warning", "in tmux"),
    ],
)
def test_what_the_daemon_reports_is_judged(fault, name, status, fix):
    [check] = [check for check in checks_of(HEALTHY | fault, "transit daemon") if check.status != "ok"]
    assert (check.name, check.status) == (name, status)
    assert fix in check.fix


@pytest.mark.parametrize(
    ("cause", "has_own_step", "has_check"),
    [({"link_state": "unreachable"}, False, True), ({"link_state": "rejected"}, True, False), ({}, True, True)],
    ids=["unreachable", "rejected", "a 0.1.0 daemon"],
)
def test_the_fix_for_a_lost_link_follows_its_state_and_not_its_wording(cause, has_own_step, has_check):
    status = {name: value for name, value in HEALTHY.items() if name != "link_state"}
    status |= {"connected": False, "link_error": "Something is wrong; take this step.", **cause}
    [hub] = [check for check in checks_of(status, "transit daemon") if check.status != "ok"]
    assert ("Take this step." in hub.fix) == has_own_step
    assert ("Check that `transit serve` runs" in hub.fix) == has_check
