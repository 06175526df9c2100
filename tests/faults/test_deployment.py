import http.client
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from mesh.protocol.errors import TransitError
from tests.support.basics import MANAGE
from tests.support.http import free_port
from tests.support.mesh import Mesh, Node
from transit_site import backends

PUBLIC = "https://transit.example.com"


@pytest.fixture(scope="module")
def proxied(ready_ledger):
    with Mesh(TRANSIT_PUBLIC_URL=PUBLIC) as mesh:
        yield mesh


def get(mesh, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(mesh.url).netloc)
    connection.request("GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()})
    return connection.getresponse()


def test_djangos_deployment_check_is_clean(proxied):
    check = [*MANAGE, "check", "--deploy", "--fail-level", "WARNING"]
    assert "no issues" in subprocess.check_output(check, env=proxied.hub.env(), text=True)


def test_health_checks_and_the_hubs_own_daemon_need_no_proxy(proxied):
    assert get(proxied, "/healthz").status == 200
    assert proxied.hub.cli("status")["connected"]


def test_the_admin_is_served_over_https_alone(proxied):
    assert get(proxied, "/admin/login/").headers["Location"] == f"{PUBLIC}/admin/login/"
    page = get(proxied, "/admin/login/", Host="transit.example.com", X_Forwarded_Proto="https")
    assert page.status == 200
    assert page.headers["Strict-Transport-Security"] == "max-age=31536000"
    assert "Secure" in page.headers["Set-Cookie"]


def test_a_database_out_of_reach_is_one_sentence_without_the_password(proxied):
    port = free_port()
    settings = {"TRANSIT_DATABASE_URL": f"postgresql://transit:hunter2@127.0.0.1:{port}/transit"}
    [sentence] = Node(proxied, "other").fails("serve", "--port", free_port(), env=settings).splitlines()
    assert f"127.0.0.1:{port}" in sentence
    assert "hunter2" not in sentence


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(TransitError, match="postgres extra"):
        backends.database(None, {"database_url": "postgresql://127.0.0.1/transit"})
