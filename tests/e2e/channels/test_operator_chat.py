"""The operator's chat on each service, through a running hub."""

import contextlib

import pytest

from tests.adapters.connectors.fakes.mattermost import FakeMattermost
from tests.adapters.connectors.fakes.slack import FakeSlack
from tests.adapters.connectors.fakes.telegram import FakeTelegram
from tests.support.basics import TIMEOUT, until
from tests.support.channels import Channel

SETTINGS = {"TRANSIT_STALL_SECONDS": "1"}
FAKES = (FakeTelegram, FakeSlack, FakeMattermost)
OPERATOR = "operator@transit"


def post_with(service, words):
    return until(lambda: [post for post in service.posts if words in post.text], f"the post {words}", 3 * TIMEOUT)[0]


@pytest.mark.parametrize("fake", FAKES, ids=lambda fake: fake.kind)
def test_the_operator_is_asked_answers_and_commands(mesh, fake):
    target, bob = mesh.hub.bare_agent(), mesh.beta.bare_agent()
    with fake() as service:
        channel = Channel(mesh, service, target, **service.operator_settings)
        assert "operator_chat" in str(channel.command("test")["findings"])
        asked = bob.send_message(to=OPERATOR, message="May I deploy?")["id"]
        service.command("yes", answering=post_with(service, "May I deploy?"))
        service.repeat()
        service.send_file("shot.png", b"pixels")
        service.command(f"@{bob.address} and then?")
        answer, order = bob.receive(), bob.receive()
        assert (answer.attrs["from"], answer.attrs["reply_to"], answer.body) == (OPERATOR, asked, "yes")
        assert (order.attrs["from"], order.body) == (OPERATOR, "and then?")
        channel.hear("shot.png")

        service.command("!who")
        assert bob.address in post_with(service, target.address).text
        bob.tell(t="status", status="busy", attention="blocked", detail="permission: Bash")
        service.command("allow it", answering=post_with(service, "own window can answer this"))
        post_with(service, "Nothing was sent")
        assert len(service.posts) == 4 and bob.check_inbox()["latest_seq"] == 2
        bob.tell(t="status", status="idle")
        channel.command("remove")


def test_a_hub_killed_in_mid_post_posts_nothing_twice_and_still_routes_the_reply(own_mesh):
    mesh = own_mesh
    with contextlib.ExitStack() as stack:
        services = [stack.enter_context(fake()) for fake in FAKES]
        bob = mesh.host("beta").bare_agent()
        for service in services:
            Channel(mesh, service, bob, **service.operator_settings)
            service.command(f"@{bob.address} before the crash")
            assert bob.receive().body == "before the crash"
            service.faults.append("hang")
        asked = bob.send_message(to=OPERATOR, message="first")["id"]
        bob.send_message(to=OPERATOR, message="second")
        questions = [post_with(service, "first") for service in services]
        mesh.hub.kill()
        for service in services:
            service.drop_sockets()
        mesh.hub.start()

        for service, question in zip(services, questions, strict=True):
            service.repeat()
            service.command(f"yes from {service.kind}", answering=question)
        for service in services:
            post_with(service, "second")
        until(lambda: bob.whoami()["connected"] and bob.check_inbox()["latest_seq"] >= 6, "the answers")
        answers = bob.read_inbox(after=3)["entries"]
        assert sorted((each["body"], each["reply_to"]) for each in answers) == sorted(
            (f"yes from {service.kind}", asked) for service in services
        )
        assert [len(service.tries) for service in services] == [2, 2, 2]
