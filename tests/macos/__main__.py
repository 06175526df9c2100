"""Runs a module with psutil answering as on macOS.

Usage: python -m tests.macos MODULE [ARGUMENT...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.macos import environment

with tempfile.TemporaryDirectory(prefix="transit-macos-") as folder:
    sys.exit(subprocess.run([environment.make(Path(folder)), "-m", *sys.argv[1:]]).returncode)
