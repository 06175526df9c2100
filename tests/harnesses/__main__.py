"""Installs the pinned harnesses, then runs their tests in a network namespace that has only loopback.

Usage: python -m tests.harnesses [HARNESS...] [-- PYTEST_ARGUMENT...]
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.harnesses.pins import PINS, cache_folder

_DEBIAN_PACKAGES = {"tmux": "tmux", "ip": "iproute2", "unshare": "util-linux", "git": "git", "npm": "npm"}


def main(arguments):
    divider = arguments.index("--") if "--" in arguments else len(arguments)
    names, for_pytest = arguments[:divider], arguments[divider + 1 :]
    if unknown := set(names) - set(PINS):
        sys.exit(f"There is no harness {', '.join(sorted(unknown))}; choose from {', '.join(PINS)}.")
    chosen = [PINS[name] for name in names or PINS]

    os.environ["PATH"] += ":/usr/sbin:/sbin"
    _install_programs()
    for pin in chosen:
        pin.install(cache_folder())
    _run_offline(chosen, for_pytest)


def _install_programs():
    missing = [package for program, package in _DEBIAN_PACKAGES.items() if not shutil.which(program)]
    if not missing:
        return
    if not shutil.which("apt-get"):
        sys.exit(f"These tests need Linux with {', '.join(missing)}; install them and run this again.")
    apt = [*(["sudo"] if os.geteuid() else []), "apt-get", "--quiet", "--yes"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--no-install-recommends", *missing], check=True)


def _run_offline(chosen, for_pytest):
    environment = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "LANG": "C.UTF-8",
        "TERM": os.environ.get("TERM", "dumb"),
        "HARNESS_CACHE": str(cache_folder()),
        "HARNESSES": " ".join(pin.name for pin in chosen),
    }
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    paths = [] if any(word.startswith("tests/") for word in for_pytest) else ["tests/harnesses"]
    pytest = [sys.executable, "-m", "pytest", *paths, *for_pytest]
    os.execvpe("unshare", [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *pytest], environment)


if __name__ == "__main__":
    main(sys.argv[1:])
