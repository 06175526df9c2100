import re

import pytest

from mesh.protocol.errors import CODES
from mesh.protocol.tools import TOOLS
from scripts.sync_skill import PAGE, SKILL, wanted


@pytest.mark.parametrize("path", [SKILL, PAGE], ids=lambda path: path.name)
def test_the_generated_text_is_current(path):
    assert path.read_text() == wanted()[path], "run `make skill`"


def test_the_skills_own_words_name_only_tools_and_codes_that_exist():
    prose = SKILL.read_text().partition("## Tools")[0]
    arguments = {argument.name for tool in TOOLS.values() for argument in tool.arguments}
    assert set(re.findall(r"`([a-z]+(?:_[a-z]+)+)[`(]", prose)) <= {*TOOLS, *CODES, *arguments, "reply_by"}
