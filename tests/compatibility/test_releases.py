"""Today's code against each release's fixtures. docs/compatibility.md says what to do when one of these fails."""

import json

import pytest

from tests.compatibility.comparison import Comparison
from tests.compatibility.interface import describe_interface
from tests.compatibility.release import releases
from tests.compatibility.replay import replay
from tests.compatibility.stage import Stage
from tests.support.basics import until

pytestmark = pytest.mark.parametrize("release", releases(), ids=str)


def steps_on(release, is_wanted):
    return [(number, step) for number, step in enumerate(release.steps(), 1) if is_wanted(step["on"])]


def test_no_tool_flag_frame_variable_or_error_code_is_gone_or_changed(release):
    assert Comparison().differences(release.read(release.interface), describe_interface()) == []


def test_its_data_folders_open_whole_and_its_programs_get_the_same_answers(release):
    with Stage.on_folders(release) as stage:
        replay(stage, release, steps_on(release, lambda line: line != "wire"))

        stage.do(f"integration set site reply_url={stage.site.url}/")
        stage.do("integration resume site")
        until(lambda: len(stage.site.requests) == 2, "the reply that the pause held, and the one to be posted again")
        assert {json.loads(body)["message"] for *_, body in stage.site.requests} == {
            "Held by the pause.",
            "refuse this",
        }


def test_its_backup_restores_whole_and_its_daemon_gets_the_same_answers(release):
    with Stage.on_backup(release) as stage:
        replay(stage, release, steps_on(release, lambda line: line != "daemon" and ".sock" not in line))
