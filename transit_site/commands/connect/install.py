"""`transit install` and `transit uninstall`."""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from adapters.harnesses import installable, installer_for, unnamed_installers
from adapters.harnesses.installing import installation
from adapters.harnesses.installing.installer import Installer, Launch
from mesh.client.daemon_client import daemon_unavailable
from mesh.client.folder import data_folder
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.text import quoted
from transit_site.commands.base import CliCommand, Options, UsageError
from transit_site.commands.output import Failure, Report
from transit_site.commands.run.service import remove_service

Changes = dict[Installer, list[Path]]


class _HarnessCommand(CliCommand):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("harnesses", nargs="*", metavar="HARNESS", help=f"{_names()} (default: those found)")


class Install(_HarnessCommand):
    """Give each agent harness Transit's tools, skill and adapter. Run it again after an upgrade."""

    def run(self, options: Options) -> Report:
        launch = Launch.current()
        installers = _chosen(options.harnesses, lambda installer: installer.is_present())
        notes: dict[Installer, list[str]] = {}

        def install(installer: Installer) -> list[Path]:
            side_effects = list(installer.side_effects())
            paths = installation.install(installer, launch)
            notes[installer] = [*side_effects, *_left_to_do(installer)]
            return paths

        changes, failures = _for_each(installers, install)
        lines = [line for each, paths in changes.items() for line in _installed(each, paths, notes[each])]
        if not installers:
            lines.append(f"Found no agent harness. Install one, or name it: {_names()}.")
        elif changes and not launch.folder.enrolment.exists():
            lines.append(daemon_unavailable(launch.folder).message)
        report = _report(changes, lines, failures)
        report.data["notes"] = [note for installer in changes for note in notes[installer]]
        return report


class Uninstall(_HarnessCommand):
    """Take Transit out of the agent harnesses, and put back what it replaced. Messages and names stay."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--all", action="store_true", help="every harness, and the service too")

    def run(self, options: Options) -> Report:
        if options.all and options.harnesses:
            raise UsageError("Give either harnesses or --all, not both.")
        installers = _chosen(options.harnesses, installation.is_installed)
        # Last first: a folder that two harnesses share, such as ~/.config, goes with the one that made it.
        changes, failures = _for_each(installers[::-1], installation.uninstall)
        changes = dict(reversed(changes.items()))
        lines = [line for installer, paths in changes.items() for line in _uninstalled(installer, paths)]
        lines = lines if installers else ["Transit is installed in no harness."]
        if not options.all:
            return _report(changes, lines, failures)
        try:
            service = remove_service()
        except TransitError as failure:
            failures.append(failure)
            service = Report({"changed": []})
        root = data_folder().root
        stays = f"Messages, names and keys stay in {root}; delete that folder to lose them for good."
        report = _report(changes, [*lines, *map(str, service.parts), stays], failures)
        report.data["changed"] += service.data["changed"]
        report.data["data_folder"] = str(root)
        return report


def _names() -> str:
    return ", ".join(installable())


def _chosen(typed: list[str], by_default: Callable[[Installer], bool]) -> list[Installer]:
    names = dict.fromkeys(name for words in typed for name in words.lower().replace(",", " ").split())
    if not names:
        return list(filter(by_default, unnamed_installers()))
    if unknown := [name for name in names if name not in installable()]:
        problem = f"{quoted(unknown[0])} is not a harness that Transit can install into"
        raise UsageError(f"{problem}; choose from {_names()}.")
    return [installer_for(name) for name in names]


def _for_each(
    installers: list[Installer], work: Callable[[Installer], list[Path]]
) -> tuple[Changes, list[TransitError]]:
    """One harness's failure does not stop the others."""
    changes, failures = {}, []
    for installer in installers:
        try:
            changes[installer] = work(installer)
        except TransitError as failure:
            failures.append(failure)
        except OSError as error:
            message = f"Cannot change the files of {installer.spec.title} ({error}); correct that and retry."
            failures.append(invalid(message))
    return changes, failures


def _left_to_do(installer: Installer) -> list[str]:
    try:
        return [f"{problem.what} {problem.fix}" for problem in installer.problems()]
    except TransitError as failure:
        return [failure.message]


def _installed(installer: Installer, paths: list[Path], notes: list[str]) -> list[str]:
    outcome = "connected. Restart its sessions." if paths else "up to date."
    return [f"{installer.spec.title}: {outcome}", *_listed(installer, paths), *(f"  {note}" for note in notes)]


def _uninstalled(installer: Installer, paths: list[Path]) -> list[str]:
    return [f"{installer.spec.title}: {'disconnected' if paths else 'was not connected'}.", *_listed(installer, paths)]


def _listed(installer: Installer, paths: list[Path]) -> list[str]:
    """A line for each file, but only one for a plugin's whole folder."""
    lines = []
    for place, count in Counter(_plugin_folder(path, installer.home()) or path for path in paths).items():
        size = "" if place in paths else f"/ ({count} file{'s' * (count > 1)})"
        lines.append(f"  {'wrote  ' if place.exists() else 'removed'} {place}{size}")
    return lines


def _plugin_folder(path: Path, home: Path) -> Path | None:
    below_home = [folder for folder in reversed(path.parents) if home in folder.parents]
    return next((folder for folder in below_home if folder.name.startswith("transit")), None)


def _report(changes: Changes, lines: list[str], failures: list[TransitError]) -> Report:
    data = {
        "changed": [str(path) for paths in changes.values() for path in paths],
        "harnesses": [installer.spec.name for installer in changes],
    }
    if not failures:
        return Report(data, *lines)
    error = TransitError(failures[0].code, " ".join(failure.message for failure in failures))
    return Failure(error, data, *lines)
