"""A second machine joins in one paste, under a name other than localhost."""

import asyncio
import contextlib
import ipaddress
import json
import shutil
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.chaos.proxy import Proxy
from tests.support.basics import until
from tests.support.examples import example
from tests.support.guests import declare
from tests.support.http import fetch, free_port
from tests.support.mesh import Node
from tests.support.shapes import check_result
from tests.support.tls import TlsMesh

OTHER_ADDRESS = "127.0.0.9"
PEM = serialization.Encoding.PEM


@pytest.fixture
def mesh(ready_ledger):
    mesh = TlsMesh()
    mesh.port = int(mesh.url.rpartition(":")[2])
    yield mesh
    mesh.__exit__()


def loopback_name():
    """The machine's own name where that is on loopback, as it is on Debian and Ubuntu."""
    with contextlib.suppress(OSError):
        if ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
            return socket.gethostname()
    return "127.0.0.1"


def self_signed(path):
    """As `openssl req -x509` makes one, good for no address: (certificate, key) as files."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, path.name)])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(PEM))
    return path, saved(key, path.with_suffix(".key"))


def saved(key, path):
    path.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return path


def issue(folder, address=OTHER_ADDRESS):
    """An authority, and a certificate that it signed for the address: (authority, certificate, key) as files."""
    keys = [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)]
    names = [x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)]) for name in ("authority", "hub")]
    now, paths = datetime.now(UTC), [folder / name for name in ("authority.pem", "hub.pem")]
    own = [
        [x509.BasicConstraints(ca=True, path_length=None), x509.KeyUsage(*[False] * 5, True, True, False, False)],
        [x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])],
    ]
    for key, name, extensions, path in zip(keys, names, own, paths, strict=True):
        builder = x509.CertificateBuilder(names[0], name, key.public_key(), x509.random_serial_number())
        builder = builder.not_valid_before(now - timedelta(days=1)).not_valid_after(now + timedelta(days=1))
        identifiers = [
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(keys[0].public_key()),
        ]
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        path.write_bytes(builder.sign(keys[0], hashes.SHA256()).public_bytes(PEM))
    return *paths, saved(keys[1], folder / "hub.key")


@contextlib.contextmanager
def tls_proxy(port, to_port, certificate, key, address=OTHER_ADDRESS):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    async def pipe(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        hub_reader, hub_writer = await asyncio.open_connection("127.0.0.1", to_port)
        await asyncio.gather(pipe(reader, hub_writer), pipe(hub_reader, writer))

    async def serve():
        server = await asyncio.start_server(relay, sock=listener, ssl=context)
        await asyncio.to_thread(stop.wait)
        server.close()

    listener, stop = socket.create_server((address, port)), threading.Event()
    threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def test_with_the_hubs_own_certificate_only_the_right_pin_enrols_and_only_that_hub_is_trusted(mesh):
    mesh.serve("--bind", "0.0.0.0")
    arguments = mesh.pasted_line()
    assert arguments[2].startswith("https://") and arguments[-2] == "--pin"
    assert arguments[2].endswith(f":{mesh.port}")
    # The printed address is the machine's on its network; the test stays on loopback, under the machine's name.
    arguments[2] = f"https://{loopback_name()}:{mesh.port}"
    impatient = Node(mesh, "impatient")
    assert "does not match the pin" in impatient.fails(*arguments[:-1], "0" * 64)
    assert "--pin" in impatient.fails(*arguments[:-2])
    beta = mesh.join_and_talk([*arguments[:-1], arguments[-1].upper()])

    guest = {"TRANSIT_URL": arguments[2], "TRANSIT_TOKEN": mesh.hub.cli("agent", "add", "gus")["token"]}
    assert "TRANSIT_PIN" in impatient.fails("inbox", env=guest)
    assert "does not match the pin" in impatient.fails("inbox", env=guest | {"TRANSIT_PIN": "0" * 64})
    assert impatient.cli("inbox", env=guest | {"TRANSIT_PIN": arguments[-1]})["entries"] == []

    mesh.hub.kill()
    _, certificate, key = issue(mesh.root)
    with tls_proxy(mesh.port, free_port(), certificate, key, socket.gethostbyname(loopback_name())):
        until(lambda: "certificate" in (beta.cli("status")["link_error"] or ""), "the impostor to be refused")
        assert beta.cli("status")["link_state"] == "untrusted"


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_a_host_keeps_the_hubs_certificate_where_the_docs_curl_commands_can_use_it(mesh):
    mesh.serve("--bind", "0.0.0.0")
    arguments, url = mesh.pasted_line(), f"https://127.0.0.1:{mesh.port}"
    beta, handed_out = Node(mesh, "beta"), arguments[2]
    saved = Path(beta.cli(*arguments[:2], url, *arguments[3:])["certificate"])
    assert saved.read_text() == (mesh.hub.data / "hub-certificate.pem").read_text()
    saved.unlink()  # as on a host that 0.1.0 enrolled

    (mesh.root / "report.html").write_bytes(b"report")
    for node in (beta.start(), mesh.hub):
        agent = node.bare_agent()
        upload = declare(agent, b"report")
        check_result("upload_attachment", upload)
        assert (
            upload["certificate"] == str(node.data / "hub-certificate.pem") and upload["certificate"] in upload["note"]
        )
        variables = {"CERTIFICATE": upload["certificate"], "TRANSIT_URL": url}
        variables["UPLOAD_URL"] = upload["url"].replace(handed_out, url)  # The test stays on loopback.
        output = subprocess.check_output(["sh", "-ec", example("UPLOAD_URL")], env=node.env(variables), cwd=mesh.root)
        assert output.startswith(b"---\nname: transit")
        agent.complete_attachment(attachment_id=upload["attachment_id"])
        assert agent.download_attachment(attachment_id=upload["attachment_id"])["certificate"] == upload["certificate"]


def test_with_a_supplied_certificate(mesh):
    authority, certificate, key = issue(mesh.root)
    assert "key" in mesh.hub.fails("serve", "--tls-cert", certificate, "--tls-key", authority)
    mesh.serve("--bind", OTHER_ADDRESS, "--tls-cert", certificate, "--tls-key", key)
    arguments = mesh.pasted_line()
    assert arguments[2] == f"https://{OTHER_ADDRESS}:{mesh.port}" and "--pin" not in arguments
    assert "--ca" in Node(mesh, "trusting").fails(*arguments)
    beta = mesh.join_and_talk([*arguments, "--ca", authority])
    assert (beta.data / "hub-certificate.pem").read_text().strip() == authority.read_text().strip()


def test_a_supplied_self_signed_certificate_is_pinned_for_attachments_too(mesh):
    (certificate, key), (impostor, _) = self_signed(mesh.root / "own"), self_signed(mesh.root / "impostor")
    mesh.serve("--tls-cert", certificate, "--tls-key", key)
    arguments = mesh.pasted_line()
    assert "--pin" in arguments
    beta = mesh.join_and_talk(arguments)
    assert declare(mesh.hub.bare_agent(), b"x")["certificate"] == str(certificate)
    agent, identity = beta.bare_agent(), {"TRANSIT_AGENT_NAME": "script"}
    send = ("send", agent.address, "hi", "--attach", certificate)
    beta.cli(*send, env=identity)
    assert agent.receive().attrs["attachments"].startswith("att_")

    enrolment = json.loads((record := beta.data / "host.json").read_text())
    record.write_text(json.dumps(enrolment | {"pinned_certificate": impostor.read_text()}))
    assert "is not trusted" in beta.fails(*send, env=identity)


def test_through_a_tls_proxy(mesh):
    (authority, certificate, key), port = issue(mesh.root), free_port()
    mesh.serve("--public-url", f"https://{OTHER_ADDRESS}:{port}")
    with tls_proxy(port, mesh.port, certificate, key):
        mesh.join_and_talk([*mesh.pasted_line(), "--ca", authority])
    assert fetch(f"{mesh.url}/SKILL.md", headers={"Host": "rebound.example"})[0] == 400
    assert fetch(f"{mesh.url}/SKILL.md", headers={"Origin": "https://elsewhere.example"})[0] == 403


def test_plain_http_beyond_loopback_must_be_asked_for(mesh):
    assert "--allow-http" in Node(mesh, "beta").fails("enroll", "--url", "http://hub.invalid:8470", "--code", "x")


def test_frames_that_take_longer_than_any_timeout_cross_a_link_of_32_kbit_each_way(mesh):
    """JSON doubles each quote, so that a frame takes 33 s. The link must not count as silent meanwhile."""
    body = '"' * 65_000
    with contextlib.closing(Proxy(mesh.port)) as link:
        authority, certificate, key = issue(mesh.root, "127.0.0.1")
        mesh.serve("--tls-cert", certificate, "--tls-key", key)
        arguments = mesh.pasted_line()
        arguments[2] = link.url.replace("http", "https")
        bob, ann = mesh.join_and_talk([*arguments, "--ca", authority]).bare_agent(), mesh.hub.bare_agent()
        ann.send_message(to=bob.address, message=body)
        bob.receive()
        link.throttle(32_000)
        with ThreadPoolExecutor() as pool:
            reading = pool.submit(bob.bodies, after=0)
            until(lambda: link.slowed_bytes > 4000, "the answer to set out")
            bob.send_message(to=ann.address, message=body)
            assert reading.result() == [body]
        assert ann.receive().body == body[:4000]
        assert bob.node.log.read_text().count("Connected to") == 1
