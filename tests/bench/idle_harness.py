"""Starts what Transit's plugin starts in a Claude Code or Codex session, and then idles.

It is run under the harness's name, with the `transit` command as its argument. `transit mcp` gets its standard streams.
"""

import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

transit, harness, home = sys.argv[1], Path(sys.executable).name, Path.home()
id = str(uuid.UUID(int=time.time_ns() // 10**6 << 80 | 7 << 76 | 2 << 62 | os.getpid()))
listen = [transit, "adapter", "listen", "--harness", harness]
quiet = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
if harness == "claude":
    os.environ |= {"CLAUDE_PID": str(os.getpid()), "CLAUDE_CODE_MESSAGING_SOCKET": f"{home}/{os.getpid()}.sock"}
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": id, "cwd": str(home)})
    subprocess.run([transit, "adapter", "hook", "--harness", harness], input=event.encode(), check=True)
    commands = [listen, [*listen, "--role", "background"], [*listen, "--role", "rewake"]]
else:
    (locks := home / ".codex" / "thread-writer-locks").mkdir(parents=True, exist_ok=True)
    lock = (locks / f"{id}.lock").open("w")
    commands = [listen]
adapters = [subprocess.Popen(command, **quiet) for command in commands]
subprocess.run([transit, "mcp"], check=False)
for adapter in adapters:
    adapter.terminate()
