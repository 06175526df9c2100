import argparse
import getpass
import os
import sys
from typing import Any

from adapters.connectors import CONNECTORS
from mesh.client.text_files import read_stream
from mesh.protocol.errors import invalid
from mesh.protocol.limits import BODY_BYTES
from mesh.protocol.text import quoted
from transit_site.commands.base import Actions, CliCommand, Options, UsageError
from transit_site.commands.hub import call_operation
from transit_site.commands.output import Report, Table

_COLUMNS = ("name", "kind", "target", "status", "last_event_at", "last_error")


class IntegrationCommand(CliCommand):
    """Connect chat services and webhooks to agents and rooms."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        add = actions.add("add", _add, "Add an integration")
        add.add_argument("kind", metavar="KIND", help=", ".join(CONNECTORS))
        add.add_argument("name", metavar="NAME", help="the sender that agents see, and the end of its URL")
        _add_settings_options(add, needs_target=True)
        actions.add("list", _list, "List the integrations and their health")
        actions.add("kinds", _kinds, "List each kind's settings")
        change = actions.add("set", _set, "Change settings or the target; cursors and threads are kept")
        change.add_argument("name", metavar="NAME", help="from `transit integration list`")
        change.add_argument("pairs", nargs="*", metavar="KEY=VALUE", help="the same as --set; KEY= unsets")
        _add_settings_options(change, needs_target=False)
        for name, action, summary in (
            ("show", _show, "Show one integration's settings and health"),
            ("test", _test, "Check the credentials with the service, and say what is wrong"),
            ("pause", _pause, "Stop listening, refuse webhooks for now, and hold replies"),
            ("resume", _resume, "Undo a pause"),
            ("remove", _remove, "Remove an integration and erase its secrets; its messages stay"),
        ):
            actions.add(name, action, summary).add_argument(
                "name", metavar="NAME", help="from `transit integration list`"
            )


def _add_settings_options(parser: argparse.ArgumentParser, needs_target: bool) -> None:
    parser.add_argument("--target", required=needs_target, metavar="ADDRESS", help="an agent, or a room as '#name'")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting (see `transit integration kinds`); VALUE may be env:NAME, or - for standard input",
    )


def _add(options: Options) -> Report:
    values = _values(options.set)
    made = call_operation(
        "integration.add", kind=options.kind, name=options.name, target=options.target, values=values
    ).result
    return _configured(made, f"Added {made['name']}, which delivers to {made['target']}.")


def _set(options: Options) -> Report:
    if not (options.pairs or options.set or options.target):
        raise UsageError("Nothing to change; give KEY=VALUE or --target.")
    values = _values([*options.pairs, *options.set])
    changed = call_operation("integration.set", name=options.name, values=values, target=options.target).result
    is_unchanged = changed.get("changed") == []  # An older hub does not say.
    return _configured(changed, "Nothing was changed." if is_unchanged else f"Changed {changed['name']}.")


def _configured(made: dict[str, Any], summary: str) -> Report:
    lines = [summary]
    if made["url"]:
        lines.append(f"URL: {made['url']}")
    if made["secret"]:
        lines.append(f"Secret, shown only now: {made['secret']}")
    return Report(made, *lines, f"Check it with `transit integration test {made['name']}`.")


def _list(options: Options) -> Report:
    listed = call_operation("integration.list").result
    empty = "No integrations yet; see `transit integration add --help`."
    return Report(listed, Table(listed["integrations"], _COLUMNS, empty))


def _kinds(options: Options) -> Report:
    listed = call_operation("integration.kinds").result
    return Report(listed, Table(listed["settings"], ["kind", "setting", "required", "default", "meaning"], ""))


def _show(options: Options) -> Report:
    shown = call_operation("integration.show", name=options.name).result
    fields = {key: value for key, value in shown.items() if key != "settings"} | shown["settings"]
    return Report(
        shown, Table([{"field": key, "value": value} for key, value in fields.items()], ("field", "value"), "")
    )


def _test(options: Options) -> Report:
    result = call_operation("integration.test", name=options.name).result
    return Report(result, *result["findings"])


def _pause(options: Options) -> Report:
    paused = call_operation("integration.pause", name=options.name).result
    return Report(paused, f"Paused {paused['name']}.")


def _resume(options: Options) -> Report:
    resumed = call_operation("integration.resume", name=options.name).result
    return Report(resumed, f"Resumed {resumed['name']}.")


def _remove(options: Options) -> Report:
    removed = call_operation("integration.remove", name=options.name).result
    return Report(removed, f"Removed {removed['name']}.")


def _values(pairs: list[str]) -> dict[str, str]:
    # What has no "=" may be a secret typed after a space, so it is not repeated.
    if not all("=" in pair for pair in pairs):
        raise UsageError("Write each setting as KEY=VALUE, with no space around the equals sign.")
    typed = {key: value for key, _, value in (pair.partition("=") for pair in pairs)}
    if list(typed.values()).count("-") > 1 and not sys.stdin.isatty():
        raise UsageError("Standard input can give only one value; pass the others as env:NAME.")
    return {key: _resolve(key, value) for key, value in typed.items()}


def _resolve(key: str, value: str) -> str:
    if value == "-":
        source = "Standard input"
        found = getpass.getpass(f"{key}: ") if sys.stdin.isatty() else read_stream(sys.stdin.buffer, source, BODY_BYTES)
    elif value.startswith("env:"):
        variable = value.removeprefix("env:").strip()
        source, found = f"The variable {quoted(variable)}", os.environ.get(variable, "")
    else:
        return value
    if not found.strip():
        raise invalid(f"{source} is empty, so {quoted(key)} has no value; provide one.")
    return found
