"""The skill's reference of tools and failures, written from the catalogue."""

from mesh.protocol.errors import CODES
from mesh.protocol.tools import TOOLS, Tool


def reference() -> str:
    # A session has each tool's description already, so the skill does not repeat it.
    tools = [f"- `{_signature(tool)}`" for tool in TOOLS.values()]
    failures = [f"- `{code}`: {meaning.advice}" for code, meaning in CODES.items() if meaning.advice]
    return "\n".join(["## Tools", "", *tools, "", "## Failures", "", "A refused call changes nothing.", "", *failures])


def _signature(tool: Tool) -> str:
    return f"{tool.name}({', '.join(a.name if a.required else f'{a.name}?' for a in tool.arguments)})"
