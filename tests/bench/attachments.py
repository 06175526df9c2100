"""The memory that moving the largest attachment adds to the hub, and to a daemon."""

import contextlib
import hashlib
import os
import threading
import time

import psutil

from tests.bench.figures import row
from tests.support.guests import attach, begin, download
from tests.support.http import open_url
from tests.support.mesh import Mesh

MIB = 2**20
SIZE_MIB, TARGET_MIB = 100, 50
_PIECE = os.urandom(MIB)


def measure() -> list[dict]:
    with Mesh() as mesh:
        return _measure_on(mesh) + _measure_daemon(mesh)


def _measure_on(mesh: Mesh) -> list[dict]:
    agent, hub, rows = mesh.hub.bare_agent(), psutil.Process(mesh.hub.process.pid), []
    download(agent, attach(agent, b"warm"))  # what loads on first use is not the cost of a file
    declared = hashlib.sha256()
    for _ in range(SIZE_MIB):
        declared.update(_PIECE)
    made = agent.upload_attachment(filename="large", size=SIZE_MIB * MIB, sha256=declared.hexdigest())

    with _growth(hub, f"Hub memory added by a {SIZE_MIB} MiB upload", rows):
        connection = begin("PUT", made["url"], {"Content-Length": SIZE_MIB * MIB})
        for _ in range(SIZE_MIB):
            connection.send(_PIECE)
        assert connection.getresponse().status == 200
        agent.complete_attachment(attachment_id=made["attachment_id"])

    url = agent.download_attachment(attachment_id=made["attachment_id"])["url"]
    with _growth(hub, f"Hub memory added by a {SIZE_MIB} MiB download", rows), open_url(url) as response:
        time.sleep(2)  # a client that does not read is the worst case
        assert hashlib.file_digest(response, "sha256").digest() == declared.digest()
    return rows


def _measure_daemon(mesh: Mesh) -> list[dict]:
    """The host has sent and saved a small file before, so what loads on first use is not counted."""
    (folder := mesh.root / "project").mkdir()
    (folder / "small").write_bytes(b"warm")
    with (folder / "large").open("wb") as large:
        large.writelines([_PIECE] * SIZE_MIB)
    host = mesh.host("beta")
    agent = host.bare_agent(cwd=str(folder))

    def send_and_save(name):
        agent.send_message(to=agent.address, message="a file", files=[name])
        return agent.save_attachment(attachment_id=agent.receive().attrs["attachments"])["size"]

    send_and_save("small")
    rows = []
    with _growth(psutil.Process(host.process.pid), f"Daemon memory added by sending and saving {SIZE_MIB} MiB", rows):
        assert send_and_save("large") == SIZE_MIB * MIB
    return rows


@contextlib.contextmanager
def _growth(process: psutil.Process, name: str, rows: list[dict]):
    """The peak of the resident size, sampled every 5 ms, over what it was before."""
    samples, done = [process.memory_info().rss], threading.Event()

    def sample():
        while not done.wait(0.005):
            samples.append(process.memory_info().rss)

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield
    finally:
        done.set()
        sampler.join()
    added = round((max(samples) - samples[0]) / MIB, 1)
    rows.append(row(name, added, "MiB", f"≤ {TARGET_MIB}"))
