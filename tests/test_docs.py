"""The manual keeps up with the product."""

import re
from pathlib import Path

import pytest

from mesh.client.config import SETTINGS
from mesh.protocol import schedules
from mesh.protocol.sockets import agent, wire
from transit_site.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def missing_from(page, names, spelling):
    text = (ROOT / "docs" / page).read_text()
    return [name for name in names if not re.search(spelling.format(name), text)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_source_files_and_commands_exist(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text)]
    sources = [ROOT / path for path in re.findall(r"`((?:mesh|adapters|transit_site|tests)/[\w/.]+)`", text)]
    assert [path for path in links + sources if not path.exists()] == []
    assert set(re.findall(r"(?:^|`|\$ )transit ([a-z]+)\b", text, re.MULTILINE)) <= COMMANDS.keys()


def test_every_command_setting_and_frame_is_documented():
    frames = [*wire.UP._types, *wire.DOWN._types, *agent.FROM_ADAPTER._types]
    assert missing_from("commands.md", COMMANDS, r"`transit {}\b") == []
    assert missing_from("configuration.md", SETTINGS, "`{}`") == []
    assert missing_from("protocols.md", [*frames, *schedules.HOLDS], r"`{}\b") == []
