import asyncio
import email.utils
import logging
import subprocess
import sys
import time

import pytest

from adapters.connectors import network
from mesh.protocol.adapters.connectors import Outcome
from tests.adapters.connectors.driver import failure
from tests.adapters.connectors.fakes.service import DROP, Service
from tests.support.http import free_port


@pytest.fixture
def service():
    with Service() as service:
        yield service


def call(service, answer, **options):
    service.answer = answer if callable(answer) else lambda request: answer
    return network.call("The service", "POST", f"{service.url}/bot-secret", content=b"x", **options)


def test_a_refused_connection_had_no_effect():
    error = failure(network.call("The service", "POST", f"http://127.0.0.1:{free_port()}/bot-secret", writes=True))
    assert error.outcome is Outcome.RETRY and "bot-secret" not in error.message


def test_a_server_that_is_down_is_named_in_plain_words():
    error = failure(network.reach("The service", f"http://127.0.0.1:{(port := free_port())}/bot-secret"))
    assert error.message == f"The service cannot be reached at 127.0.0.1:{port} (connection refused)."


def test_a_failed_tls_handshake_had_no_effect(service):
    url = service.url.replace("http", "https")
    assert failure(network.call("The service", "POST", url, writes=True, timeout=1)).outcome is Outcome.RETRY


@pytest.mark.parametrize("hangs", [False, True])
def test_no_answer_leaves_only_a_write_in_doubt(service, hangs):
    answer, timeout = (lambda request: service.closing.wait() and DROP, 3) if hangs else (DROP, 30)

    async def write_and_read():
        calls = (call(service, answer, writes=writes, timeout=timeout) for writes in (True, False))
        return await asyncio.gather(*calls, return_exceptions=True)

    assert [error.outcome for error in asyncio.run(write_and_read())] == [Outcome.UNKNOWN, Outcome.RETRY]
    assert len(service.requests) == 2


@pytest.mark.parametrize(
    ("status", "outcome"),
    [(307, Outcome.REFUSED), (403, Outcome.REFUSED), (429, Outcome.RETRY), (502, Outcome.UNKNOWN)],
)
def test_a_status_decides_the_outcome_of_a_write(service, status, outcome):
    answer = asyncio.run(call(service, (status, {}, {"Location": service.url}), writes=True))
    assert answer.error().outcome is outcome
    assert len(service.requests) == 1


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [("7", 7, 7), ("soon", 0, 0), ("-5", 0, 0), ("nan", 0, 0), ("1e99", 86400, 86400), ("a date", 500, 600)],
)
def test_retry_after_is_understood_in_every_form(header, least, most):
    header = email.utils.formatdate(time.time() + 600, usegmt=True) if header == "a date" else header
    assert least <= network.Answer("The service", 429, {"retry-after": header}, b"", True).error().wait <= most


def test_an_endless_answer_is_cut_off(service):
    assert "more than 1,000 bytes" in failure(call(service, (200, b"x" * 2000), limit=1000)).message


def test_urls_stay_out_of_the_log(service, caplog):
    with caplog.at_level(logging.INFO):
        asyncio.run(call(service, (200, {})))
    assert "bot-secret" not in caplog.text


@pytest.mark.processes
def test_the_registry_loads_neither_django_nor_a_network_library():
    code = "import sys, adapters.connectors; print({'django', 'httpx', 'websockets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
