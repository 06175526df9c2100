"""All that the source declares to other programs, as data."""

import argparse

import msgspec

from mesh.client.config import SETTINGS
from mesh.ledger.integrations.registry import kinds, settings_of
from mesh.protocol.errors import CODES
from mesh.protocol.sockets import agent, local, wire
from mesh.protocol.tools import TOOLS
from transit_site.cli import COMMANDS
from transit_site.commands.base import Parser


def describe_interface():
    vocabularies = {"wire up": wire.UP, "wire down": wire.DOWN, "agent": agent.FROM_ADAPTER, "local": local.FROM_CLIENT}
    return {
        "tools": {name: _tool(tool) for name, tool in TOOLS.items()},
        "commands": {name: _command(_parser_of(name)) for name in COMMANDS},
        "frames": {name: _frames(vocabulary) for name, vocabulary in vocabularies.items()},
        "variables": {each.variable: {"key": each.key, "default": each.default} for each in SETTINGS.values()},
        "errors": {name: {"status": code.status, "retryable": code.retryable} for name, code in CODES.items()},
        "connectors": {kind: _connector(settings_of(kind)) for kind in kinds()},
    }


def _tool(tool):
    schema, defaults = tool.schema(), {argument.name: argument.default for argument in tool.arguments}
    arguments = {
        name: {"type": each["type"], "choices": each.get("enum", []), "default": defaults[name] or None}
        for name, each in schema["properties"].items()
    }
    return {"permission": tool.permission, "arguments": arguments, "required": schema.get("required", [])}


def _parser_of(name):
    parser = Parser(prog=name)
    COMMANDS[name].load().add_arguments(parser)
    return parser


def _command(parser):
    """A positional argument is known by its place, since its name is only for people."""
    arguments, required, actions, places = {}, [], {}, iter(range(1, 100))
    for each in parser._actions:
        if isinstance(each, argparse._SubParsersAction):
            actions = {name: _command(action) for name, action in each.choices.items()}
            continue
        for name in each.option_strings or [f"argument {next(places)}"]:
            arguments[name] = _argument(each)
            required += [name] if each.required and each.nargs != "*" else []
    return {"arguments": arguments, "required": required} | ({"actions": actions} if actions else {})


def _argument(argument):
    facts = {"takes_value": argument.nargs != 0}
    if argument.choices:
        facts["choices"] = list(argument.choices)
    if argument.default and argument.default != argparse.SUPPRESS:
        facts["default"] = argument.default
    if argument.nargs in ("*", "+") or isinstance(argument, argparse._AppendAction):
        facts["repeats"] = True
    return facts


def _frames(vocabulary):
    fields = {tag: msgspec.structs.fields(frame) for tag, frame in vocabulary._types.items()}
    return {
        tag: {
            "fields": {field.encode_name: True for field in each},
            "required": [field.encode_name for field in each if field.required],
        }
        for tag, each in fields.items()
    }


def _connector(settings):
    defaults = {each.key: each.default for each in settings}
    return {"settings": defaults, "required": [each.key for each in settings if each.required]}
