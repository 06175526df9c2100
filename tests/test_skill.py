import re

import pytest

from mesh.protocol.errors import CODES
from mesh.protocol.shapes import RESULTS
from mesh.protocol.tools import TOOLS
from scripts.sync_skill import PAGE, PROTOCOLS, SKILL, wanted


@pytest.mark.parametrize("path", [SKILL, PAGE, PROTOCOLS], ids=lambda path: path.name)
def test_the_generated_text_is_current(path):
    assert path.read_text() == wanted()[path], "run `make skill`"


def test_the_skills_own_words_name_only_tools_and_codes_that_exist():
    prose = SKILL.read_text().partition("## Tools")[0]
    arguments = {argument.name for tool in TOOLS.values() for argument in tool.arguments}
    fields = {name.removesuffix("?") for name in RESULTS["read_message"]}
    assert set(re.findall(r"`([a-z]+(?:_[a-z]+)+)[`(]", prose)) <= {*TOOLS, *CODES, *arguments, *fields}


def test_the_skill_is_small_enough_for_every_session():
    assert len(SKILL.read_text()) < 10_000


def test_the_description_has_the_words_by_which_a_harness_loads_the_skill():
    description = re.search(r"^description: (.*)", SKILL.read_text(), re.MULTILINE)[1]
    assert [word for word in ("message", "inbox", "rooms", "identity", "address") if word not in description] == []
    assert len(description) <= 1024 and ": " not in description  # The format's limit, and plain YAML.
