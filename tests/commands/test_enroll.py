"""What `transit enroll` says when no hub answers. The way to a real hub is tested end to end."""

import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mesh.client.folder import DataFolder
from transit_site.server.certificates import own_certificate

pytestmark = pytest.mark.processes


@contextmanager
def answering(answer, certificate=None):
    """Gives the URL of a server that answers every POST with these bytes."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(answer)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate.chain, certificate.key)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def error_of(machine, url):
    error = machine.json("enroll", "--url", url, "--code", "x", status=1)["error"]
    return error["code"], error["message"]


def test_a_closed_port_is_explained_in_the_systems_words(machine):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        message = f"Cannot reach {url} (Connection refused); check the URL and the hub."
        assert error_of(machine, url) == ("hub_unavailable", message)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"SSH-2.0-server\r\n", "Cannot reach"),
        (b"HTTP/1.0 200 OK\r\n\r\n<html>", "answered 200, not as a hub does"),
        (b"HTTP/1.0 302 Found\r\nLocation: /login\r\n\r\n", "answered 302, not as a hub does"),
    ],
)
def test_another_kind_of_server_is_not_taken_for_a_hub(machine, answer, cause):
    with answering(answer) as url:
        code, message = error_of(machine, url)
    assert code == "hub_unavailable" and cause in message


def test_an_unknown_certificate_asks_for_the_pin(machine):
    with answering(b"", own_certificate(DataFolder(machine.home))) as url:
        code, message = error_of(machine, url)
    assert code == "unauthorized" and "signed certificate); pass the --pin" in message
