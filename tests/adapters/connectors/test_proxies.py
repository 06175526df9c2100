import asyncio
import os

import pytest

from adapters.connectors import network
from adapters.connectors.proxies import proxy_for
from mesh.protocol.adapters.connectors import Outcome
from tests.adapters.connectors.driver import failure
from tests.adapters.connectors.fakes.service import Service
from tests.support.http import free_port

SOCKS = "socks5://ann:hunter2@127.0.0.1:1080"


@pytest.fixture
def environment(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return lambda **variables: [monkeypatch.setenv(*each) for each in variables.items()]


@pytest.mark.parametrize(
    ("variables", "url", "proxy"),
    [
        (
            {"HTTPS_PROXY": "http://proxy.invalid:1/", "ALL_PROXY": SOCKS},
            "wss://chat.invalid",
            "http://proxy.invalid:1",
        ),
        ({"all_proxy": " proxy.invalid:1 "}, "https://chat.invalid", "http://proxy.invalid:1"),
        ({"HTTPS_PROXY": "http://proxy.invalid:1"}, "http://chat.invalid", None),
        ({"ALL_PROXY": SOCKS, "NO_PROXY": "other.test, .invalid"}, "https://chat.invalid:8065", None),
        ({"ALL_PROXY": SOCKS}, "http://127.0.0.1:8065", None),
    ],
)
def test_the_usual_variables_choose_the_proxy(environment, variables, url, proxy):
    environment(**variables)
    assert proxy_for("The service", url) == proxy


def test_a_post_goes_through_the_proxy(environment):
    with Service() as proxy:
        proxy.answer = lambda request: (200, {})
        environment(HTTP_PROXY=proxy.url, ALL_PROXY=SOCKS)
        assert asyncio.run(network.call("The service", "POST", "http://chat.invalid/post", writes=True)).ok
        assert [request.headers["host"] for request in proxy.requests] == ["chat.invalid"]


@pytest.mark.parametrize(
    "proxy", [SOCKS, "http://ann:hunter2@[", "http://ann:hunter2@127.0.0.1:port", "one that is down"]
)
def test_a_proxy_that_cannot_be_used_leaves_nothing_in_doubt_and_keeps_its_password(environment, proxy):
    is_down = proxy == "one that is down"
    environment(ALL_PROXY=f"http://ann:hunter2@127.0.0.1:{free_port()}" if is_down else proxy)

    async def listen():
        async with network.websocket("The service", "wss://chat.invalid"):
            pass

    post = network.call("The service", "POST", "https://chat.invalid", writes=True)
    for error in map(failure, (post, listen(), network.reach("The service", "https://chat.invalid"))):
        assert error.outcome is Outcome.RETRY and "hunter2" not in error.message
        assert is_down or "set HTTPS_PROXY" in error.message
