"""What the tests of guests and attachments share."""

import hashlib
import http.client
import json
from urllib.parse import urlsplit

from tests.support.basics import TIMEOUT
from tests.support.http import fetch


def declare(agent, content, **arguments):
    described = {"filename": "report.html", "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    return agent.upload_attachment(**described | arguments)


def put(url, content):
    return fetch(url, content, method="PUT")[0]


def attach(agent, content, **arguments):
    made = declare(agent, content, **arguments)
    assert put(made["url"], content) == 200
    return agent.complete_attachment(attachment_id=made["attachment_id"])["attachment_id"]


def download(agent, attachment):
    status, content = fetch(agent.download_attachment(attachment_id=attachment)["url"])
    assert status == 200, content
    return content


def begin(method, url, headers):
    """A request whose headers have gone out, and none of its body."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=TIMEOUT)
    connection.putrequest(method, parts.path)
    for name, value in headers.items():
        connection.putheader(name, value)
    connection.endheaders()
    return connection


def refusal_of(connection):
    with connection.getresponse() as response:
        return response.status, json.load(response)["error"]["code"]
