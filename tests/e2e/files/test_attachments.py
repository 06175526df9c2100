"""Bytes on their way through a real hub: attachments, the limits on bodies, and what pruning leaves on disk."""

import contextlib
import http.client
import os
import pty
import random
import subprocess
import sys

import pytest

from tests.support.basics import TIMEOUT, TRANSIT
from tests.support.guests import attach, begin, declare, download, put, refusal_of
from tests.support.http import fetch, open_url

MIB = 2**20
CONTENT = random.Random(1).randbytes(3 * MIB + 1)


@pytest.fixture(scope="module")
def ann(shared_mesh):
    return shared_mesh.hub.bare_agent()


@pytest.fixture(scope="module")
def bob(shared_mesh):
    return shared_mesh.beta.bare_agent()


def chunk(piece):
    return b"%x\r\n%s\r\n" % (len(piece), piece)


class TestTransfer:
    @pytest.mark.parametrize("content", [b"", b"<script>alert(1)</script>", CONTENT], ids=len)
    def test_a_file_arrives_whole_and_as_a_download(self, ann, bob, content):
        attachment = attach(ann, content, filename='a"; é\r\nX-Evil: 1.html', content_type="text/html")
        ann.send_message(to=bob.address, message="see this", attachments=[attachment])
        with open_url(bob.download_attachment(attachment_id=attachment)["url"]) as response:
            assert response.read() == content
            headers = response.headers
        assert headers["Content-Disposition"] == "attachment; filename*=utf-8''a%22%3B%20%C3%A9%20X-Evil%3A%201.html"
        assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == ("application/octet-stream", "nosniff")

    @pytest.mark.parametrize("wrong", [b"wrong", b"righ"])
    def test_wrong_bytes_are_refused_and_can_be_put_right(self, ann, wrong):
        made = declare(ann, b"right")
        assert ann.refusal("complete_attachment", attachment_id=made["attachment_id"]) == "attachment_incomplete"
        assert put(made["url"], wrong) == 409
        assert ann.refusal("complete_attachment", attachment_id=made["attachment_id"]) == "checksum_mismatch"
        assert put(made["url"], b"right") == 200
        ann.complete_attachment(attachment_id=made["attachment_id"])

    def test_completed_bytes_cannot_change_even_by_an_upload_already_under_way(self, ann):
        made = declare(ann, CONTENT)
        early = begin("PUT", made["url"], {"Content-Length": len(CONTENT)})
        early.send(bytes(MIB))
        assert put(made["url"], CONTENT) == 200
        ann.complete_attachment(attachment_id=made["attachment_id"])
        early.send(bytes(len(CONTENT) - MIB))
        assert refusal_of(early)[0] == put(made["url"], bytes(len(CONTENT))) == 409
        assert download(ann, made["attachment_id"]) == CONTENT

    def test_a_broken_upload_leaves_nothing_and_a_chunked_one_follows_on_one_connection(self, shared_mesh, ann):
        made = declare(ann, CONTENT)
        with contextlib.closing(begin("PUT", made["url"], {"Content-Length": len(CONTENT)})) as broken:
            broken.send(CONTENT[:MIB])
        assert ann.refusal("complete_attachment", attachment_id=made["attachment_id"]) == "attachment_incomplete"
        connection = begin("PUT", made["url"], {"Transfer-Encoding": "chunked", "Expect": "100-continue"})
        connection.send(chunk(CONTENT) + chunk(b""))
        assert b"sha256" in connection.getresponse().read()
        connection.request("GET", "/healthz")
        assert connection.getresponse().status == 200
        assert "Traceback" not in shared_mesh.logs()

    def test_a_download_that_fails_midway_is_broken_off(self, shared_mesh, ann):
        attachment = attach(ann, CONTENT)
        os.truncate(shared_mesh.hub.data / "attachments" / attachment, MIB)
        connection = begin("GET", ann.download_attachment(attachment_id=attachment)["url"], {})
        with pytest.raises((ConnectionError, http.client.IncompleteRead)):
            connection.getresponse().read()
        assert f"{attachment} is shorter" in shared_mesh.logs()


class TestCutOff:
    @pytest.mark.parametrize("path", ["/mcp", "/admin/login/", "/no/such/route"])
    def test_a_large_body_is_refused_before_any_of_it_is_sent(self, shared_mesh, path):
        connection = begin("POST", shared_mesh.url + path, {"Content-Length": MIB + 1, "Expect": "100-continue"})
        assert refusal_of(connection) == (413, "body_too_large")

    def test_a_client_that_reads_only_after_sending_gets_its_answer(self, shared_mesh):
        assert fetch(f"{shared_mesh.url}/mcp", bytes(MIB))[0] == 401
        assert fetch(f"{shared_mesh.url}/mcp", bytes(6 * MIB))[0] == 413

    def test_a_body_of_unstated_length_is_refused_at_the_limit_and_then_cut_off(self, shared_mesh):
        connection = begin("POST", f"{shared_mesh.url}/mcp", {"Transfer-Encoding": "chunked"})
        connection.send(chunk(bytes(MIB + 1)))
        assert connection.sock.recv(4096).startswith(b"HTTP/1.1 413")
        with pytest.raises(ConnectionError):
            for _ in range(64):
                connection.send(chunk(bytes(MIB)))

    def test_an_upload_is_cut_off_at_its_declared_size(self, ann):
        made = declare(ann, b"12345")
        assert refusal_of(begin("PUT", made["url"], {"Content-Length": 6})) == (413, "body_too_large")
        connection = begin("PUT", made["url"], {"Transfer-Encoding": "chunked"})
        connection.send(chunk(b"12345") + chunk(b"6") + chunk(b""))
        assert refusal_of(connection) == (413, "body_too_large")
        assert ann.refusal("complete_attachment", attachment_id=made["attachment_id"]) == "attachment_incomplete"

    def test_only_a_true_ticket_and_only_its_own_method_lift_the_limit(self, ann):
        url, length = declare(ann, CONTENT)["url"], {"Content-Length": len(CONTENT)}
        assert refusal_of(begin("PUT", url[:-6] + "AAAAAA", length)) == (403, "forbidden")
        assert refusal_of(begin("POST", url, length)) == (413, "body_too_large")


class TestSendAttach:
    def test_it_takes_the_three_steps_and_shows_progress_in_a_terminal(self, mesh, bob, tmp_path):
        first, second = tmp_path / "[bold]data.bin", tmp_path / "empty"
        first.write_bytes(CONTENT), second.touch()
        ours, theirs = pty.openpty()
        command = [TRANSIT, "send", bob.address, "--attach", first, "--attach", second, "--as-operator"]
        process, shown = mesh.hub.spawn(command, {"TERM": "xterm"}, stderr=theirs), b""
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", 0) as terminal:  # noqa: PTH123
            while piece := terminal.read(4096):
                shown += piece
        assert process.wait(TIMEOUT) == 0, shown
        assert b"[bold]data.bin" in shown and b"3.1/3.1 MB" in shown
        entry = bob.read_inbox(after=0)["entries"][-1]
        assert entry["body"] == "Attached: [bold]data.bin, empty"
        assert [download(bob, each) for each in entry["attachments"]] == [CONTENT, b""]

    def test_what_cannot_be_attached_is_named(self, mesh, bob):
        (mesh.root / "empty").mkdir()
        for path in ("empty", "missing", "/dev/null"):
            assert path in mesh.hub.fails("send", bob.address, "hi", "--attach", path, "--as-operator")

    def test_a_plain_send_loads_none_of_it(self):
        script = "import sys, transit_site.commands.talk.send; print(*sys.modules)"
        loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
        assert not {"httpx", "rich", "ssl", "django"} & set(loaded.split())


def test_pruning_leaves_no_trace_in_the_ledger_s_files(mesh, ann, bob):
    def traces():
        files = [*mesh.hub.data.glob("ledger.*"), *mesh.hub.data.glob("attachments/*")]
        return [file.name for file in files if b"zqcanary" in file.read_bytes()]

    for number in range(100):
        ann.send_message(to=bob.address, message=f"zqcanary{number} " * (number * 10 + 1))
    ann.send_message(to=bob.address, message="x", attachments=[attach(ann, b"zqcanary", filename="zqcanary")])
    ann.request_contact(address=bob.address, note="zqcanary")
    mesh.source(bob.address).deliver(content="zqcanary", meta={"subject": "zqcanary"})
    assert len(traces()) >= 1 + (mesh.hub.data / "ledger.sqlite3").exists()
    erased = mesh.hub.cli("prune", env={"TRANSIT_RETENTION_DAYS": "0"})["erased"]
    assert erased["messages"] > 100 and erased["notes"] == 1
    assert traces() == []
    ann.send_message(to=bob.address, message="life goes on")
    assert len(bob.search_messages(query="life")["entries"]) == 1
