"""A signal stops the hub and the daemon, whatever they are in the middle of."""

import asyncio
import contextlib
import gc
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.support.basics import TIMEOUT, until
from tests.support.http import fetch
from transit_site.asgi import django_application

PAGES = ["/admin/", "/admin/login/", "/static/admin/css/base.css", "/healthz"]


def test_a_hub_stops_tidily_while_its_pages_are_being_fetched(own_mesh):
    hub, stopped, answers = own_mesh.hub, threading.Event(), []
    children = psutil.Process(hub.process.pid).children()

    def keep_fetching(page):
        while not stopped.wait(0.001):
            answers.append(fetch(own_mesh.url + page)[0])

    with ThreadPoolExecutor(8) as pool:
        pool.map(keep_fetching, PAGES * 2)
        try:
            until(lambda: answers.count(200) > 20, "the pages")
            psutil.Process(hub.process.pid).send_signal(signal.SIGTERM)
            assert hub.process.wait(TIMEOUT) == 0
        finally:
            stopped.set()
    assert not any(child.is_running() for child in children)
    assert "Traceback" not in hub.log.read_text()


def test_a_daemon_stops_while_its_spool_is_locked_and_the_hub_does_not_answer(own_mesh):
    beta = own_mesh.host("beta")
    beta.bare_agent()
    with contextlib.closing(sqlite3.connect(beta.data / "spool.sqlite3")) as spool, own_mesh.hub.frozen():
        spool.execute("BEGIN IMMEDIATE")
        beta.kill(signal.SIGTERM)
    assert beta.process.returncode in (0, 1)
    assert beta.start().bare_agent().whoami()["connected"]


def test_a_request_that_is_cancelled_before_its_connection_closes_logs_nothing(db, caplog):
    async def serve_and_stop():
        incoming, is_answering = asyncio.Queue(), asyncio.Event()

        async def send(message):
            is_answering.set()
            await asyncio.Future()

        incoming.put_nowait({"type": "http.request"})
        scope = {"type": "http", "method": "GET", "path": "/admin/login/", "headers": [(b"host", b"localhost")]}
        request = asyncio.create_task(django_application(scope, incoming.get, send))
        await is_answering.wait()
        request.cancel()
        await asyncio.wait([request])
        incoming.put_nowait({"type": "http.disconnect"})
        await asyncio.sleep(0)

    asyncio.run(serve_and_stop())
    gc.collect()
    assert "RequestAborted" not in caplog.text
