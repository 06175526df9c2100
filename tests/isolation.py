"""Loaded before anything else, so that no test sees the developer's own mesh, harness, proxy or home folder."""

import atexit
import os
import shutil
import tempfile

_HARNESSES = ("CLAUDE", "CODEX", "COPILOT", "GEMINI", "KILO", "OMP_", "OPENCODE", "PI_", "QWEN")
_FOREIGN = (*_HARNESSES, "HERDR", "TRANSIT", "XDG_")

for _name in [name for name in os.environ if name.startswith(_FOREIGN)]:
    del os.environ[_name]
os.environ["no_proxy"] = f"127.0.0.1,localhost,{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}"
os.environ["HOME"] = tempfile.mkdtemp(prefix="transit-home-")
atexit.register(shutil.rmtree, os.environ["HOME"], ignore_errors=True)
