"""Finds PostgreSQL, PgBouncer, Redis and HAProxy. What is missing is unpacked from Debian's or Ubuntu's packages into a
folder of its own, which needs no root and starts no system service."""

import fcntl
import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

PACKAGES = {
    "postgres": "postgresql",
    "initdb": "postgresql",
    "pgbouncer": "pgbouncer",
    "redis-server": "redis-server",
    "haproxy": "haproxy",
}
# Not under the home folder: for root, PostgreSQL runs as another user, who must be able to read it.
CACHE = Path(os.environ.get("SERVICES_CACHE") or Path(tempfile.gettempdir(), f"transit-services-{os.getuid()}"))
_UNPACKED = CACHE / "root"


@functools.cache
def program(name):
    CACHE.mkdir(mode=0o755, parents=True, exist_ok=True)
    assert CACHE.stat().st_uid == os.getuid(), f"{CACHE} is somebody else's; set SERVICES_CACHE to another folder"
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _find(name):
            _unpack(PACKAGES[name])
    return _find(name)


def environment():
    libraries = [*_UNPACKED.glob("usr/lib/*-linux-gnu*"), *_UNPACKED.glob("lib/*-linux-gnu*")]
    return {"PATH": os.environ["PATH"], "LC_ALL": "C", "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}


def _find(name):
    folders = [
        folder
        for root in (Path("/"), _UNPACKED)
        for folder in (
            *sorted(root.glob("usr/lib/postgresql/*/bin"), reverse=True),
            root / "usr/bin",
            root / "usr/sbin",
        )
    ]
    return shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))


def _unpack(package):
    if not shutil.which("apt-get"):
        raise SystemExit(f"Install {package} and put its programs on PATH; without apt-get this suite cannot do that.")
    print(f"Unpacking {package} into {CACHE}", flush=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as downloads:

        def apt(*arguments):
            own_lists = ["-o", f"Dir::State::Lists={CACHE}/lists", "-o", f"Dir::Cache={CACHE}/apt"]
            command = ["apt-get", "--quiet", *own_lists, "-o", "APT::Sandbox::User=root", *arguments]
            return subprocess.run(command, cwd=downloads, check=True, stdout=subprocess.PIPE, text=True).stdout

        for folder in ("lists/partial", "apt/archives/partial"):
            (CACHE / folder).mkdir(parents=True, exist_ok=True)
        apt("update")
        plan = apt("install", "--simulate", "--no-install-recommends", package)
        apt("download", *re.findall(r"^Inst (\S+)", plan, re.MULTILINE))
        for archive in Path(downloads).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, _UNPACKED], check=True)
