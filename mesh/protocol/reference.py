"""The references that are written from the catalogue: the skill's, and the tables of the protocol's page."""

from collections.abc import Iterable

from mesh.protocol import shapes
from mesh.protocol.errors import CODES
from mesh.protocol.tools import TOOLS, Tool


def reference() -> str:
    # A session has each tool's description already, so the skill does not repeat it.
    tools = [f"- `{_signature(tool)}`" for tool in TOOLS.values()]
    failures = [f"- `{code}`: {meaning.advice}" for code, meaning in CODES.items() if meaning.advice]
    return "\n".join(["## Tools", "", *tools, "", "## Failures", "", "A refused call changes nothing.", "", *failures])


def formats_table() -> str:
    rows = [(f"`{name}`", f"`{each.pattern}`", each.meaning) for name, each in shapes.FORMATS.items()]
    return table(("Type", "Pattern", "Is"), rows)


def results_table() -> str:
    rows = [(f"`{_signature(tool)}`", _result(tool), _annotations(tool)) for tool in TOOLS.values()]
    return table(("Tool", "Result", "Annotations"), rows)


def records_table() -> str:
    return table(("Record", "Fields"), [(f"`{name}`", _fields(shape)) for name, shape in shapes.RECORDS.items()])


def table(heading: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def _result(tool: Tool) -> str:
    if tool.returns_message:
        return f"An `entry`, and for a channel delivery {_fields(shapes.WHOLE_DELIVERY)}"
    return _fields(shapes.RESULTS[tool.name])


def _fields(shape: shapes.Shape) -> str:
    return ", ".join(f"`{name}: {type}`" for name, type in shape.items())


def _annotations(tool: Tool) -> str:
    hints = {
        "read-only": tool.read_only,
        "destructive": tool.destructive,
        "idempotent": tool.idempotent,
        "open-world": tool.open_world,
    }
    return ", ".join(name for name, holds in hints.items() if holds)


def _signature(tool: Tool) -> str:
    return f"{tool.name}({', '.join(a.name if a.required else f'{a.name}?' for a in tool.arguments)})"
