"""The manual keeps up with the product."""

import re
import shlex
from pathlib import Path

import pytest

from mesh.client.config import SETTINGS
from mesh.protocol import schedules
from mesh.protocol.sockets import agent, wire
from transit_site.cli import COMMANDS
from transit_site.commands.base import UsageError

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE_BLOCK = re.compile(r"^ *(`{3,})(\w*)\n(.*?)^ *\1$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def missing_from(page, names, spelling):
    text = (ROOT / "docs" / page).read_text()
    return [name for name in names if not re.search(spelling.format(name), text)]


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", CODE_BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def command_lines(text):
    """Gives the words after each `transit` that a shell example runs."""
    for _, language, code in CODE_BLOCK.findall(text):
        lines = code.replace("\\\n", "").splitlines() if language == "sh" else []
        lines += re.findall(r"^\$ (.+)", code, re.MULTILINE) if language == "console" else []
        for line in lines:
            words = shlex.shlex(line, posix=True, punctuation_chars=True)
            words.whitespace_split = True
            command = []
            for word in [*words, ";"]:
                if word and set(word) <= set(words.punctuation_chars):
                    if command[:1] == ["transit"]:
                        yield command[1:]
                    command = []
                elif command or not re.match(r"\w+=", word):
                    command.append(word)


def usage_error(name, *arguments):
    command = COMMANDS[name].load()
    command.run = lambda options: None
    try:
        command.main(name, arguments)
    except UsageError as error:
        return error.message
    return None


@each_page
def test_links_source_files_and_commands_exist(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text)]
    sources = [ROOT / path for path in re.findall(r"`((?:mesh|adapters|transit_site|tests)/[\w/.]+)`", text)]
    assert [path for path in links + sources if not path.exists()] == []
    assert set(re.findall(r"(?:^|`|\$ )transit ([a-z]+)\b", text, re.MULTILINE)) <= COMMANDS.keys()


@each_page
def test_links_lead_to_headings(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]*)\)", page.read_text())
    assert [(to, anchor) for to, anchor in links if anchor not in anchors_of(page.parent / (to or page.name))] == []


@each_page
def test_command_lines_parse(page):
    assert {
        shlex.join(words): error for words in command_lines(page.read_text()) if (error := usage_error(*words))
    } == {}


def test_a_wrong_command_line_is_found_wherever_it_stands():
    text = """
   ```sh
   transit who --a  # transit who --b
   NAME=x transit send '#ops' \\
       --c >> file
   answer=$(cat | transit ask bob --d)
   journalctl -u transit --e
   ```
"""
    errors = [usage_error(*words) for words in command_lines(text)]
    assert [re.search(r"--\w", error)[0] for error in errors] == ["--a", "--c", "--d"]


def test_every_command_setting_and_frame_is_documented():
    frames = [*wire.UP._types, *wire.DOWN._types, *agent.FROM_ADAPTER._types]
    features = [*wire.FEATURES, agent.COUNTS_REFUSALS, agent.QUIET, agent.PULLS]
    assert missing_from("commands.md", COMMANDS, r"`transit {}\b") == []
    assert missing_from("configuration.md", SETTINGS, "`{}`") == []
    assert missing_from("protocols.md", [*frames, *features, *schedules.HOLDS], r"[`\"]{}\b") == []
