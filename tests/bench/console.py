"""Each page of the console with a million messages, over the same page with ten thousand."""

import contextlib
import http.cookiejar
import statistics
import time
import urllib.request

from tests.bench.figures import row
from tests.bench.filling import COMMON_WORD, RARE_WORD, add_requests, fill
from tests.support.mesh import Mesh

SIZES = (10_000, 1_000_000)
_LOADS = 7
_OLD_MESSAGE = 1001
_AGENTS = [f"agent-{number}@alpha" for number in range(10)]
_PAGES = {
    "Overview": "",
    "Overview of a week": "?period=week",
    "Overview, with a week away": "?away=7d",
    "Work": "mesh/request/",
    "Stalled work": "mesh/request/?show=stalled",
    "Answered work": "mesh/request/?show=answered",
    "Expired work": "mesh/request/?show=expired",
    "An agent's answered work": "mesh/request/?show=answered&agent=9",
    "A request": "mesh/request/2/change/",
    "Start agent": "mesh/agent/add/",
    "Deliveries": "mesh/delivery/",
    "Deliveries, far back": "mesh/delivery/?before=5000",
    "Deliveries to one agent": f"mesh/delivery/?to={_AGENTS[0]}",
    "Open deliveries": "mesh/delivery/?view=open",
    "Dead letters": "mesh/delivery/?state=dead",
    "New dead letters": "mesh/delivery/?view=dead",
    "A filter that nothing matches": "mesh/delivery/?kind=channel",
    "Search for a word in every message": f"mesh/delivery/?q={COMMON_WORD}",
    "Search for a rare word": f"mesh/delivery/?q={RARE_WORD}",
    "A delivery": "mesh/delivery/7000/change/",
    "Conversations": "mesh/chat/",
    "A pair's conversation": "mesh/chat/pair-3-4/change/",
    "A pair's conversation, at an old message": f"mesh/chat/pair-3-4/change/?at=tx_{_OLD_MESSAGE:012x}",
    "A pair's conversation, far back": "mesh/chat/pair-3-4/change/?before=5000",
    "A room's conversation": "mesh/chat/room-1/change/",
    "An agent": "mesh/agent/3/change/",
    "A host": "mesh/host/1/change/",
    "A room": "mesh/room/1/change/",
    **{f"{name.title()}s": f"mesh/{name}/" for name in ("agent", "host", "room", "guest", "contact", "integration")},
}


def measure():
    with contextlib.ExitStack() as stack:
        small, large = (_console(stack.enter_context(Mesh()), size) for size in SIZES)
        return [_compare(name, path, small, large) for name, path in _PAGES.items()]


def signed_in(mesh):
    cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
    browser.open(mesh.hub.cli("admin")["url"]).close()
    return browser


def _console(mesh, messages):
    """Gives a function that loads a page, and says how long that took."""
    fill(mesh.hub, messages, _AGENTS)
    add_requests(mesh.hub)
    browser = signed_in(mesh)

    def load(path):
        url, started = f"{mesh.url}/admin/{path}", time.perf_counter()
        with browser.open(url) as response:
            assert response.read() and response.url == url
        return time.perf_counter() - started

    return load


def _compare(name, path, small, large):
    """The two are loaded in turn, so that other work on the machine slows both alike."""
    ratio = statistics.median(large(path) / small(path) for _ in range(_LOADS))
    return row(f"{name}: 1,000,000 messages over 10,000", ratio, "×", "≤ 3")
