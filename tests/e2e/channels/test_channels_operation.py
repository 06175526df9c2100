"""`transit integration`, reminders, and what a killed hub leaves behind."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.adapters.connectors.fakes.ingest import FakeSite
from tests.adapters.connectors.fakes.slack import FakeSlack
from tests.adapters.connectors.fakes.telegram import FakeTelegram
from tests.support.basics import TIMEOUT, until
from tests.support.channels import Channel
from tests.support.http import fetch, free_port

EXAMPLE = Path(__file__).parents[3] / "docs/connectors/ingest_example.py"
SETTINGS = {"TRANSIT_REDELIVERY_SECONDS": "0.05", "TRANSIT_SEND_RATE": "2"}


@pytest.fixture(scope="module")
def agent(shared_mesh):
    """An agent whose pushes, reminders included, nobody looks at."""
    return shared_mesh.hub.bare_agent()


def test_the_example_sends_an_event_and_prints_the_reply(mesh, agent):
    port = free_port()
    source = mesh.source(agent.address, reply_url=f"http://127.0.0.1:{port}/")
    command = [sys.executable, EXAMPLE, source.url, "Is the build green?", str(port)]
    example = mesh.hub.spawn(command, {"INGEST_SECRET": source.secret}, stdout=subprocess.PIPE, text=True)
    entry = agent.read_message(id=example.stdout.readline().split()[-1])
    assert entry["body"] == "Is the build green?"
    assert fetch(f"http://127.0.0.1:{port}/", b"{}", {"Transit-Timestamp": "1", "Transit-Signature": "v1=0"})[0] == 401
    agent.chat_reply(delivery_id=entry["id"], conversation_id=entry["conversation_id"], message="Yes.")
    assert example.communicate(timeout=TIMEOUT)[0] == f"{agent.address}: Yes.\n"


def test_each_command_holds_for_the_very_next_request(mesh, agent):
    source = mesh.source(agent.address)

    def command(action, *arguments, **options):
        return mesh.hub.cli("integration", action, source.name, *arguments, **options)

    source.deliver()
    command("set", "--set", "secret=-", stdin="\ufefftyped-secret\r\n".encode())
    assert source.send()[0] == 401
    source.secret = command("set", "secret=")["secret"]
    source.deliver()
    command("set", "secret=env:NEW", env={"NEW": "from-the-environment"})
    source.secret = "from-the-environment"
    source.deliver()
    assert command("pause")["status"] == "paused" and source.send()[0] == 429
    command("resume")
    source.deliver()
    command("remove")
    assert source.send()[0] == fetch(f"{source.url}/health")[0] == 404


def test_a_mistyped_setting_is_refused_without_repeating_a_secret(mesh, agent):
    add = ("integration", "add", "ingest", "site", "--target", agent.address, "--set")
    assert "hunter2" not in mesh.hub.fails(*add, "secret hunter2")
    assert "'MISSING' is empty" in mesh.hub.fails(*add, "secret=env:MISSING")


def test_a_flood_is_told_to_wait(mesh, agent):
    source = mesh.source(agent.address)
    assert source.send()[0] == 202
    until(lambda: [source.send()[0] for _ in range(20)][-1] == 429, "the limit")


def test_reminders_wait_for_an_idle_agent_and_end_after_six(mesh):
    agent = mesh.hub.bare_agent()
    agent.tell(t="status", status="busy")
    source = mesh.source(agent.address)
    delivery = source.deliver()
    assert [each.attrs["redelivery"] for each in agent.expect(1)] == ["0"]
    agent.tell(t="status", status="idle")
    assert [(each.id, each.attrs["redelivery"]) for each in agent.expect(6)] == [
        (delivery, str(n)) for n in range(1, 7)
    ]
    assert agent.check_inbox()["open"] == 1


def test_a_paused_listener_lets_go_and_misses_nothing(mesh):
    with FakeTelegram() as telegram:
        channel = Channel(mesh, telegram, mesh.hub.bare_agent())
        channel.agent.tell(t="status", status="busy")  # so that it gets no reminders
        asked = channel.ask()
        assert channel.command("test")["ok"]
        channel.command("pause")
        channel.reply(asked)
        telegram.say("while paused")
        assert channel.agent.drain() == [] and telegram.tries == []
        channel.command("resume")
        channel.hear("while paused")
        assert channel.outcome(asked) == "posted"
        channel.command("remove")


def test_a_hub_killed_in_mid_air_skips_nothing_and_posts_nothing_twice(own_mesh):
    mesh = own_mesh
    with FakeTelegram() as telegram, FakeSlack() as slack, FakeSite() as site:
        agent = mesh.host("beta").bare_agent()
        polled, looked_up, blind = (Channel(mesh, service, agent) for service in (telegram, slack, site))
        questions = {channel: channel.ask() for channel in (looked_up, blind)}
        for channel, asked in questions.items():
            channel.service.faults.append("hang")
            channel.reply(asked)
        until(lambda: slack.posts and site.posts, "the posts")

        with telegram.arrival:  # the poll's answer is on its way once this is released, and the hub never reads it
            telegram.say("fetched, never stored")
            mesh.hub.kill()
        mesh.hub.start()
        until(lambda: agent.whoami()["connected"], "the link")

        polled.hear("fetched, never stored")
        assert [channel.outcome(asked) for channel, asked in questions.items()] == ["posted", "uncertain"]
        assert len(slack.tries) == len(site.tries) == 1
        mesh.hub.cli("delivery", "dismiss", questions[blind].id)


def test_a_hub_killed_during_a_download_loses_neither_message_nor_file(own_mesh):
    mesh = own_mesh
    with FakeTelegram(webhook=True) as telegram:
        channel = Channel(mesh, telegram, agent := mesh.host("beta").bare_agent())
        telegram.download_faults.append(never := threading.Event())
        telegram.send_file("build.log", b"all of it")
        until(lambda: telegram.downloads, "the download")
        mesh.hub.kill()
        never.set()
        mesh.hub.start()
        until(lambda: agent.whoami()["connected"], "the link")
        [id] = channel.hear("build.log")["attachments"]
        assert fetch(agent.download_attachment(attachment_id=id)["url"]) == (200, b"all of it")
        assert len(telegram.downloads) == 2 and telegram.secret not in mesh.hub.log.read_text()
