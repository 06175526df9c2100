import os
import subprocess
import sys
import time

import pytest

from adapters.harnesses.relaying.tool_server import ToolServer
from tests.support.basics import until

pytestmark = pytest.mark.processes

WORKS_UNTIL_TOLD = "import os, sys\nwhile not os.path.exists(sys.argv[1]): pass\nsys.stdin.read()"


def test_a_server_is_up_once_it_has_stopped_working(tmp_path):
    command = [sys.executable, "-S", "-c", WORKS_UNTIL_TOLD, done := tmp_path / "done", "transit", "mcp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        try:
            server = ToolServer(os.getpid())
            assert not any(server.is_up() or time.sleep(0.1) for _ in range(5))
        finally:
            done.touch()
        until(server.is_up, "the server to fall quiet")


def test_a_harness_without_the_server_is_not_kept_waiting():
    with subprocess.Popen([sys.executable, "-S", "-c", "open(0).read()"], stdin=subprocess.PIPE) as harness:
        assert ToolServer(harness.pid).is_up()
