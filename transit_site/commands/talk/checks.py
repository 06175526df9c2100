"""What `transit doctor` looks at. No check changes anything."""

import shlex
import shutil
import socket
import stat
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from adapters.harnesses import HARNESSES, installable, unnamed_installers
from adapters.harnesses.installing import installation
from adapters.harnesses.installing.installer import Installer, Launch
from adapters.services import manager_for
from mesh import __version__
from mesh.client.config import load_config
from mesh.client.daemon_client import encode_call, exchange, obstacle_to, unwrap
from mesh.client.folder import DataFolder, read_record
from mesh.client.system import advice_on_connecting
from mesh.protocol.errors import TransitError
from mesh.protocol.limits import MIB

_TIMEOUT_SECONDS = 10
_TOLERATED_SKEW_SECONDS = 30
_LITTLE_SPACE = 100 * MIB

Status = dict[str, Any]


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str = ""


def run_checks(folder: DataFolder) -> list[Check]:
    groups = {"data folder": _folder(folder), "settings": _settings(folder), "enrolment": _mesh(folder)}
    installers = [installer for installer in unnamed_installers() if installer.is_present()]
    groups |= {installer.spec.name: _harness(installer) for installer in installers}
    checks = [check for name, group in groups.items() for check in _guarded(name, group)]
    return checks if installers else [*checks, Check("harnesses", "ok", f"None found of {', '.join(installable())}.")]


def _guarded(name: str, checks: Iterator[Check]) -> Iterator[Check]:
    """Reports an error as a finding like any other, so that the remaining checks still run."""
    try:
        yield from checks
    except TransitError as error:
        yield _finding(name, "failed", error.message)
    except OSError as error:
        yield Check(name, "failed", f"Cannot read {error.filename} ({error.strerror}).", "Check its owner and mode.")


def _finding(name: str, status: Literal["warning", "failed"], sentence: str) -> Check:
    """Lays out an error's sentence, which names the cause and then, after a semicolon, the next step."""
    cause, semicolon, step = sentence.rpartition("; ")
    return Check(name, status, f"{cause}.", step[:1].upper() + step[1:]) if semicolon else Check(name, status, sentence)


def _folder(folder: DataFolder) -> Iterator[Check]:
    root = folder.root
    if not root.exists():
        return
    if not root.is_dir():
        yield Check("data folder", "failed", f"{root} is not a folder.", "Set TRANSIT_DATA_DIR to a folder you own.")
    elif (free := shutil.disk_usage(root).free) < _LITTLE_SPACE:
        yield Check("data folder", "failed", f"The disk of {root} has {free // MIB} MiB left.", "Free some space.")
    elif stat.S_IMODE(root.stat().st_mode) & 0o077:
        fix = f"Run `chmod 700 {shlex.quote(str(root))}`."
        yield Check("data folder", "warning", f"Other users may look into {root}.", fix)
    else:
        yield Check("data folder", "ok", str(root))


def _settings(folder: DataFolder) -> Iterator[Check]:
    load_config(folder)
    yield Check("settings", "ok", "Valid.")


def _mesh(folder: DataFolder) -> Iterator[Check]:
    enrolment = read_record(folder.enrolment)
    if not enrolment and not folder.hub_record.exists():
        fix = "Start one with `transit serve`, or join one: `transit host add NAME` on its hub prints the command."
        yield Check("enrolment", "failed", f"This machine is in no mesh (looked in {folder.root}).", fix)
        return
    if enrolment:
        yield Check("enrolment", "ok", f"This machine is {enrolment.get('host')}.")
    yield from _service(folder)
    yield from _guarded("daemon", _daemon(folder)) if enrolment else [_hub_without_daemon(folder)]


def _hub_without_daemon(folder: DataFolder) -> Check:
    parts = urlsplit(url := read_record(folder.hub_record).get("url", ""))
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        socket.create_connection((parts.hostname, port), _TIMEOUT_SECONDS).close()
    except OSError:
        return Check("hub", "failed", f"Nothing answers at {url}.", "Start `transit serve`.")
    return Check("hub", "ok", f"{url} takes connections. This machine runs no daemon, so it has no agents.")


def _service(folder: DataFolder) -> Iterator[Check]:
    manager = manager_for(folder)
    if not (manager.path.exists() and manager.is_available()):
        return
    if manager.is_running():
        yield Check("service", "ok", f"{manager.path.name} is running.")
    else:
        fix = f"See why with `{manager.log_command()}`, then run `transit service install` again."
        yield Check("service", "warning", f"{manager.path.name} is installed, but not running.", fix)


def _daemon(folder: DataFolder) -> Iterator[Check]:
    program = f"transit {'serve' if folder.hub_record.exists() else 'daemon'}"
    try:
        status = unwrap(exchange(folder.daemon_socket, encode_call(1, "status", {}, {}), _TIMEOUT_SECONDS))
    except TimeoutError:
        yield Check("daemon", "failed", f"It gave no answer in {_TIMEOUT_SECONDS} s.", f"Restart `{program}`.")
    except OSError as failure:
        if obstacle := obstacle_to(folder, failure):
            yield Check("daemon", "failed", f"{obstacle.cause}.", f"{obstacle.step.capitalize()}.")
            return
        fix = f"Start `{program}`, or keep it running with `transit service install`."
        yield Check("daemon", "failed", "It is not running, so no agent here can send or receive.", fix)
    else:
        yield from checks_of(status, program)


def checks_of(status: Status, program: str) -> Iterator[Check]:
    """`program` is what runs this machine's daemon."""
    yield Check("daemon", "ok", f"Running; live agents: {len(status['agents'])}.")
    yield _hub(status)
    if (skew := status.get("clock_skew_seconds")) is not None:
        yield _clock(skew)
    yield _versions(status, program)
    for problem in status.get("problems", []):
        yield _finding("delivery", "warning", problem)
    yield from _without_adapters(status)
    if spawning := status.get("spawning"):
        yield _spawning(spawning, program)


def _spawning(spawning: Status, program: str) -> Check:
    if not spawning["folders"]:
        return Check("spawning", "ok", "Off; the setting spawn_folders turns it on.")
    again = f"then run `transit service install` again or restart `{program}`, in a shell that finds it."
    if not spawning["tmux"]:
        return Check("spawning", "failed", "The daemon finds no tmux on its PATH.", f"Install tmux, {again}")
    if not spawning["harnesses"]:
        return Check("spawning", "warning", "The daemon finds no harness on its PATH.", f"Install one, {again}")
    found, folders = ", ".join(spawning["harnesses"]), ", ".join(spawning["folders"])
    return Check("spawning", "ok", f"The daemon finds tmux and {found}, and starts agents under {folders}.")


def _without_adapters(status: Status) -> Iterator[Check]:
    for agent in status["agents"]:
        address = agent["address"]
        harness = agent["harness"]
        if address in status.get("windows", {}) and not agent["adapter"]:
            fix = f"Look for a dialog with `transit attach {address}`, or run `transit install {harness}`."
            yield Check("delivery", "warning", f"{address} was started, and has not registered.", fix)
        elif harness in installable() and HARNESSES[harness].pulls and not agent["adapter"]:
            fix = "Restart the session in tmux or Herdr."
            yield Check("delivery", "warning", f"Nothing can wake {address}, so its mail waits for its next turn.", fix)
        elif harness in installable() and not agent["adapter"]:
            fix = f"If that lasts, run `transit install {harness}` and restart the session."
            yield Check("delivery", "warning", f"No adapter is connected for {address}, so its mail waits.", fix)


def _hub(status: Status) -> Check:
    url = status.get("hub_url")
    if status.get("duplicated"):
        return _finding("enrolment", "failed", status["link_error"])
    if status["connected"] and not status.get("link_stalled_seconds"):
        return Check("hub", "ok", f"Connected to {url}.")
    finding = _finding("hub", "failed", status.get("link_error") or f"Not connected to {url}.")
    check_hub = "Check that `transit serve` runs there, and that this machine can reach it."
    if not finding.fix or status.get("link_state") == "unreachable":
        finding = finding._replace(fix=f"{check_hub} {advice_on_connecting(finding.detail)}".strip())
    elif "link_state" not in status:
        # A 0.1.0 daemon does not name the cause, so both steps are offered.
        finding = finding._replace(fix=f"{finding.fix} {check_hub}")
    return finding._replace(detail=f"{finding.detail} Unsent messages: {status['spool']}.")


def _clock(skew: float) -> Check:
    if abs(skew) <= _TOLERATED_SKEW_SECONDS:
        return Check("clock", "ok", "In step with the hub's.")
    fix = "Turn on network time on both (`timedatectl set-ntp true` on Linux)."
    return Check("clock", "failed", f"This machine's and the hub's are {abs(skew):,.0f} s apart.", fix)


def _versions(status: Status, program: str) -> Check:
    daemon, hub = status.get("version"), status.get("hub_version")
    if daemon != __version__:
        detail = f"The daemon runs {daemon}, but {__version__} is installed."
        return Check("versions", "failed", detail, f"Restart `{program}`.")
    if hub and hub != daemon:
        detail = f"The hub runs {hub}, and this machine {daemon}."
        return Check("versions", "warning", detail, "Upgrade the older one; the hub should be the first.")
    return Check("versions", "ok", f"{daemon}{', as on the hub' if hub else ''}.")


def _harness(installer: Installer) -> Iterator[Check]:
    name = installer.spec.name
    fix = f"Run `transit install {name}`. Restart its sessions."
    stale = installation.outdated(installer, Launch.current())
    if stale and not installation.is_installed(installer):
        yield Check(name, "warning", f"{installer.spec.title} is here, but not connected.", fix)
        return
    problems = [
        Check(name, "warning" if problem.is_warning else "failed", problem.what, problem.fix)
        for problem in installer.problems()
    ]
    if stale and installation.still_works(installer, Launch.current()):
        problems.append(Check(name, "warning", "Its plugin works, but is from another version of Transit.", fix))
    elif stale:
        files = f"{stale[0]}{f' and {len(stale) - 1} more' if stale[1:] else ''}"
        detail = f"Its plugin is stale, or belongs to another Transit or data folder ({files})."
        problems.insert(0, Check(name, "failed", detail, fix))
    yield from problems or [Check(name, "ok", f"{installer.spec.title} is connected.")]
