"""`transit service`."""

import argparse
import os
import shlex

from adapters.harnesses.installing.installer import Launch
from adapters.harnesses.installing.user_files import UserFile
from adapters.services import manager_for
from adapters.services.manager import Manager
from mesh.client.config import SETTINGS, load_config
from mesh.client.daemon_client import call_daemon
from mesh.client.enrolment import is_away_from_hub
from mesh.client.folder import DataFolder, data_folder
from mesh.protocol.errors import TransitError
from transit_site.commands.base import Actions, CliCommand, Options, UsageError
from transit_site.commands.output import Report
from transit_site.commands.run.serve_options import add_serve_arguments

# A service starts with none of the shell's variables. Without these it would run with other settings than it does here.
_CARRIED = (
    *(setting.variable for setting in SETTINGS.values()),
    "PATH",  # The daemon finds tmux and the harnesses there.
    "HERDR_SESSION",
    "HERDR_SOCKET_PATH",
    "XDG_CONFIG_HOME",
    *("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("https_proxy", "http_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE"),
)


class Service(CliCommand):
    """Keep the hub or the daemon running: a systemd user unit on Linux, a launchd agent on macOS."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        install = actions.add("install", _install, "Write the service and start it, now and at every login")
        install.add_argument(
            "role",
            nargs="?",
            type=lambda typed: typed.strip().lower(),
            choices=("serve", "daemon"),
            help="default: daemon where this machine has joined another's hub, else serve",
        )
        install.add_argument("--no-start", action="store_true", help="only write the file")
        add_serve_arguments(install)
        actions.add("status", _status, "Say whether the service is installed and running")
        actions.add("restart", _restart, "Start the service anew, as after an upgrade or a change of settings")
        actions.add("uninstall", _uninstall, "Stop the service and remove it; the data folder stays")


def _install(options: Options) -> Report:
    launch = Launch.current()
    load_config(launch.folder)  # a bad setting is refused here, and not by a service that fails over and over
    command = launch.command(*_arguments(options, launch.folder))
    carried = {name: os.environ[name] for name in _CARRIED if os.environ.get(name, "").strip()}
    manager = manager_for(launch.folder)
    file = UserFile(manager.path)
    file.text = manager.definition(command, launch.environment | carried)
    if changed := file.is_changed:
        file.save(new_mode=0o600)  # a setting may be a secret
    lines = [f"Wrote {file.path}" if changed else f"{file.path} is up to date.", f"It runs: {shlex.join(command)}"]
    if carried:
        lines.append(f"It keeps this shell's {', '.join(carried)}.")
    started = not options.no_start and manager.is_available()
    if started:
        lines += _start(manager)
    elif not options.no_start:
        lines.append(f"It was not started: {manager.title} has no session for you here. Log in, and run this again.")
    data = {"changed": [str(file.path)] if changed else [], "path": str(file.path), "command": command}
    return Report(data | {"started": started}, *lines)


def _status(options: Options) -> Report:
    manager = manager_for(data_folder())
    installed = manager.path.exists()
    running = installed and manager.is_available() and manager.is_running()
    answers = _daemon_answers(manager.folder)
    if not installed:
        lines = [f"No service is installed for {manager.folder.root}; `transit service install` makes one."]
    else:
        state = "is running" if running else "is not running; start it with `transit service restart`"
        lines = [
            f"The service {manager.name} {state}.",
            f"Its file: {manager.path}",
            f"Its log: {manager.log_command()}",
        ]
    lines.append("A daemon answers in its data folder." if answers else "No daemon answers in its data folder.")
    data = {"installed": installed, "running": running, "path": str(manager.path), "daemon_answers": answers}
    return Report(data, *lines)


def _restart(options: Options) -> Report:
    manager = manager_for(data_folder())
    if not manager.path.exists():
        message = f"No service is installed for {manager.folder.root}; run `transit service install`."
        raise TransitError("not_set_up", message)
    if not manager.is_available():
        raise TransitError("not_set_up", f"{manager.title} has no session for you here; log in, and run this again.")
    load_config(manager.folder)  # A bad setting must not stop a service that works.
    return Report({"path": str(manager.path), "started": True}, *_start(manager))


def _uninstall(options: Options) -> Report:
    return remove_service()


def remove_service() -> Report:
    manager = manager_for(data_folder())
    if not manager.path.exists():
        return Report({"changed": []}, f"No service is installed for {manager.folder.root}.")
    if manager.is_available():
        manager.stop()
    manager.path.unlink(missing_ok=True)
    return Report({"changed": [str(manager.path)]}, f"Removed {manager.path}")


def _arguments(options: Options, folder: DataFolder) -> list[str]:
    has_joined = is_away_from_hub(folder)
    role = options.role or ("daemon" if has_joined else "serve")
    for_serve = _serve_arguments(options)
    if role == "daemon" and for_serve:
        raise UsageError(f"{for_serve[0]} is an option of `serve`, and this is the service of `daemon`; leave it out.")
    if role == "daemon" and not folder.enrolment.exists():
        raise TransitError("not_set_up", "This machine has joined no hub; run `transit enroll` first.")
    if role == "serve" and has_joined:
        raise TransitError("not_set_up", "This machine has joined another's hub; run `transit service install daemon`.")
    return [role, *for_serve]


def _serve_arguments(options: Options) -> list[str]:
    add_serve_arguments(parser := argparse.ArgumentParser())
    words = []
    for name, default in vars(parser.parse_args([])).items():
        if (value := getattr(options, name)) != default:
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return words


def _start(manager: Manager) -> list[str]:
    is_run_by_hand = not manager.is_running() and _daemon_answers(manager.folder)
    manager.start()
    state = "It takes over once you stop the Transit that you started by hand." if is_run_by_hand else "Started it."
    return [f"{state} Check it with `transit doctor`; its log: {manager.log_command()}", *manager.advice()]


def _daemon_answers(folder: DataFolder) -> bool:
    try:
        call_daemon(folder, "status")
    except TransitError:
        return False
    return True
