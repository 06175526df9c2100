"""The operator's doors on a running hub: the live socket, /metrics and `transit tail`."""

import http.cookiejar
import json
import re
import subprocess
import urllib.request
from urllib.parse import urlencode

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.basics import TIMEOUT, TRANSIT, until
from tests.support.http import fetch
from tests.support.mesh import Node

SETTINGS = {"TRANSIT_METRICS_TOKEN": "scrape", "TRANSIT_LOOP_LIMIT": "4"}


@pytest.fixture
def ann(mesh):
    return mesh.hub.bare_agent()


@pytest.fixture
def bob(mesh):
    return mesh.beta.bare_agent()


class Browser:
    def __init__(self, mesh):
        self.url, self.jar = mesh.url, http.cookiejar.CookieJar()
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(self.jar)
        self.opener = urllib.request.build_opener(*handlers)
        self.opener.open(mesh.hub.cli("admin")["url"]).close()

    @property
    def cookies(self):
        return {cookie.name: cookie.value for cookie in self.jar}

    def open(self, path, body=None):
        with self.opener.open(self.url + path, body) as response:
            return response.read().decode()


def live(mesh, origin, session):
    url, cookie = mesh.url.replace("http", "ws") + "/admin/live", {"Cookie": f"transit_session={session}"}
    return connect(url, origin=origin, additional_headers=cookie, proxy=None)


def test_the_live_socket_needs_a_staff_session_and_the_hubs_own_origin(mesh):
    browser = Browser(mesh)
    session = browser.cookies["transit_session"]
    for origin, key in ((mesh.url, "x" * 32), ("http://127.0.0.1:1", session), (None, session)):
        with pytest.raises(InvalidStatus):
            live(mesh, origin, key)
    with live(mesh, mesh.url, session) as socket:
        assert json.loads(socket.recv(TIMEOUT)) == {"t": "changed"}
        browser.open("/admin/logout/", f"csrfmiddlewaretoken={browser.cookies['transit_csrf']}".encode())
        with pytest.raises(ConnectionClosed, match="4401"):
            while socket.recv(TIMEOUT):
                pass


def test_disabling_a_user_ends_their_live_page_though_they_are_enabled_at_once(mesh):
    def submit(browser, path, **fields):
        form = fields | {"csrfmiddlewaretoken": browser.cookies["transit_csrf"]}
        return browser.open(path, urlencode(form).encode())

    operators, theirs, password = Browser(mesh), Browser(mesh), "a long way round"
    page = submit(operators, "/admin/mesh/user/add/", username="eve", password=password, role="viewer")
    change_role = re.search(r"/admin/mesh/user/\d+/role/", page)[0]
    submit(theirs, "/admin/login/?next=/admin/", username="eve", password=password)
    with live(mesh, mesh.url, theirs.cookies["transit_session"]) as socket:
        for role in ("disabled", "viewer"):
            submit(operators, change_role, role=role)
        with pytest.raises(ConnectionClosed, match="4401"):
            while socket.recv(TIMEOUT):
                pass
    assert 'name="password"' in theirs.open("/admin/")


def test_endless_thanks_are_stopped_and_the_operator_sees_it(mesh, ann, bob):
    for number in range(2):
        ann.send_message(to=bob.address, message=f"noted {number}")
        bob.send_message(to=ann.address, message=f"noted {number}")
    assert ann.refusal("send_message", to=bob.address, message="noted 2") == "loop_suspected"
    browser = Browser(mesh)
    assert "<b>1</b> suspected loop" in browser.open("/admin/")
    assert ann.address in browser.open("/admin/mesh/chat/?show=suspected_loops")


def test_metrics_count_a_send_and_leave_no_connection_open(mesh, ann, bob):
    def scrape():
        text = fetch(f"{mesh.url}/metrics", headers={"Authorization": "Bearer scrape"})[1].decode()
        families = text_string_to_metric_families(text)
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    def connections():
        return sum(file.path.endswith("-wal") for file in psutil.Process(mesh.hub.process.pid).open_files())

    assert fetch(f"{mesh.url}/metrics", headers={"Authorization": "Bearer wrong"})[0] == 401
    before, latencies = scrape(), ("transit_delivery_latency_seconds_count",)
    ann.send_message(to=bob.address, message="counted")
    until(lambda: scrape()[latencies] > before[latencies], "the latency")
    open_before, after = connections(), [scrape() for _ in range(12)][-1]
    assert after["transit_sends_total", "dm"] == before["transit_sends_total", "dm"] + 1
    assert after["transit_hosts_connected",] == 2 and all(name.startswith("transit_") for name, *_ in after)
    assert connections() <= open_before + 4  # the hub starts its readers as it needs them


def test_tail_follows_the_traffic_on_the_hub_and_on_an_operator_host(mesh, ann, bob):
    desk = Node(mesh, "desk")
    desk.cli("enroll", "--url", mesh.url, "--code", mesh.hub.cli("host", "add", "desk", "--operator")["code"])
    desk.start().bare_agent()
    ann.send_message(to=bob.address, message="before")
    tails = [node.spawn([TRANSIT, "tail", bob.address], stdout=subprocess.PIPE, text=True) for node in (mesh.hub, desk)]

    def next_body(tail):
        return [tail.stdout.readline() for _ in range(3)][1].strip()

    assert [next_body(tail) for tail in tails] == ["before"] * 2
    ann.send_message(to="operator@transit", message="for somebody else")
    bob.send_message(to=ann.address, message="after \x1b[2J")
    assert [next_body(tail) for tail in tails] == ["after \ufffd[2J"] * 2
    assert [each["from"] for each in desk.cli("tail", "--no-follow", "-n", "1")["messages"]] == [bob.address]
    assert "--operator" in mesh.beta.fails("tail")
