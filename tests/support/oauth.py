"""An OAuth client, the operator's browser, and a site that publishes clients' documents."""

import base64
import hashlib
import json
import re
import secrets
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx

from mesh.client.folder import DataFolder
from tests.support.basics import TIMEOUT, unique
from transit_site.server.certificates import own_certificate

CALLBACK = "https://client.example/callback"
FORM = "application/x-www-form-urlencoded"


def web(url, **options):
    """An HTTP client that keeps cookies, and follows no redirect."""
    return httpx.Client(base_url=url, trust_env=False, timeout=2 * TIMEOUT, **options)


def signed_in(mesh):
    browser = web(mesh.url)
    assert browser.get(mesh.hub.cli("admin")["url"]).status_code == 302
    return browser


def submit(browser, url, **fields):
    """Opens a page and sends its form, with a real browser's cookies or with Django's test client."""
    page = browser.get(url)
    assert page.status_code == 200, page.text
    hidden = dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text))
    return browser.post(url, data=hidden | fields)


def allow(browser, url, **fields):
    """Consents, by default for a new guest, and gives the URL to which the browser is sent."""
    new_guest = {"guest": "new", "name": unique("guest"), "permissions": ["send", "inbox", "attachments"]}
    answer = submit(browser, url, **new_guest | fields)
    assert answer.status_code == 302, answer.text
    return answer.headers["Location"]


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


class Client:
    """Speaks OAuth through `http`, which is `web(…)` or Django's test client."""

    def __init__(self, http, id=None, redirect_uri=CALLBACK):
        self.http, self.id, self.redirect_uri = http, id, redirect_uri
        self.verifier = secrets.token_urlsafe(40)
        self.tokens = {}

    def post(self, path, body, content_type=FORM, **headers):
        if isinstance(self.http, httpx.Client):
            return self.http.post(path, content=body, headers={"Content-Type": content_type, **headers})
        return self.http.post(path, body, content_type, headers=headers)

    def register(self, **metadata):
        usual = {"client_name": "Desk", "redirect_uris": [self.redirect_uri], "token_endpoint_auth_method": "none"}
        answer = self.post("/oauth/register", json.dumps(usual | metadata), "application/json")
        self.id = answer.json().get("client_id")
        return answer

    def consent_url(self, **changes):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).decode().rstrip("=")
        usual = {"response_type": "code", "client_id": self.id, "redirect_uri": self.redirect_uri, "state": "a b&c"}
        return "/oauth/authorize?" + _form(
            usual | {"code_challenge": challenge, "code_challenge_method": "S256"} | changes
        )

    def get_code(self, browser, **fields):
        if not self.id:
            self.register()
        return query_of(allow(browser, self.consent_url(), **fields))["code"]

    def redeem(self, code, **changes):
        proof = {"code": code, "code_verifier": self.verifier, "redirect_uri": self.redirect_uri}
        return self.ask_for_tokens(**{"grant_type": "authorization_code"} | proof | changes)

    def refresh(self, **changes):
        usual = {"grant_type": "refresh_token", "refresh_token": self.tokens["refresh_token"]}
        return self.ask_for_tokens(**usual | changes)

    def ask_for_tokens(self, headers=None, **parameters):
        answer = self.post("/oauth/token", _form({"client_id": self.id} | parameters), **headers or {})
        if answer.status_code == 200:
            self.tokens = answer.json()
        return answer

    def connect(self, browser, **fields):
        answer = self.redeem(self.get_code(browser, **fields))
        assert answer.status_code == 200, answer.text
        return self

    @property
    def token(self):
        return self.tokens["access_token"]


def _form(parameters):
    return urlencode({name: value for name, value in parameters.items() if value is not None}, doseq=True)


class Publisher(ThreadingHTTPServer):
    """An HTTPS site on loopback. `pages` maps a path to a function that writes the answer."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Page)
        self.pages, self.connections = {}, 0
        certificate = own_certificate(DataFolder(folder))
        self.certificate = str(certificate.chain)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate.chain, certificate.key)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def get_request(self):
        connection, address = super().get_request()
        self.connections += 1
        return self._tls.wrap_socket(connection, server_side=True), address

    def serve(self, write, host="localhost"):
        path = f"/{unique('client')}.json"
        self.pages[path] = write
        return f"https://{host}:{self.server_port}{path}"

    def publish(self, document, host="localhost"):
        url = self.serve(lambda page: page.answer(json.dumps({"client_id": url} | document).encode()), host)
        return url


class _Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.pages[self.path](self)

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *ignored):
        pass
