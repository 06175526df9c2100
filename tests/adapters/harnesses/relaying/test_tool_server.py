import os
import subprocess
import sys
import time

import psutil
import pytest

from adapters.harnesses.relaying.tool_server import ToolServer
from mesh.client.folder import DataFolder
from tests.support.basics import until

pytestmark = pytest.mark.processes

WORKS_UNTIL_TOLD = "import os, sys\nwhile not os.path.exists(sys.argv[1]): pass\nsys.stdin.read()"


@pytest.mark.parametrize("asleep", [psutil.STATUS_SLEEPING, psutil.STATUS_RUNNING], ids=["Linux", "macOS"])
def test_a_server_that_leaves_no_note_is_up_once_it_has_stopped_working(tmp_path, monkeypatch, asleep):
    status = psutil.Process.status
    monkeypatch.setattr(psutil.Process, "status", lambda self: status(self).replace(psutil.STATUS_SLEEPING, asleep))
    command = [sys.executable, "-S", "-c", WORKS_UNTIL_TOLD, done := tmp_path / "done", "transit", "mcp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        try:
            server = ToolServer(DataFolder(tmp_path), os.getpid())
            assert not any(server.is_up() or time.sleep(0.1) for _ in range(5))
        finally:
            done.touch()
        until(server.is_up, "the server to fall quiet")


def test_a_harness_without_the_server_is_not_kept_waiting(tmp_path):
    with subprocess.Popen([sys.executable, "-S", "-c", "open(0).read()"], stdin=subprocess.PIPE) as harness:
        assert ToolServer(DataFolder(tmp_path), harness.pid).is_up()
