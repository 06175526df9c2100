import os
import subprocess
import sys
import time

import psutil
import pytest

from adapters.harnesses.codex.process import CodexProcess

pytestmark = pytest.mark.processes


def test_a_process_did_not_start_before_it_was_launched():
    """Or a Codex that is resumed at once takes the turn that was cut off for its own, and stays busy."""
    tick = 1 / os.sysconf("SC_CLK_TCK")
    before = time.time()
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as child:
        assert before - 2 * tick <= CodexProcess(psutil.Process(child.pid)).started <= time.time()
