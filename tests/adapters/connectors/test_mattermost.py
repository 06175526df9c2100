import asyncio

import pytest

from adapters.connectors.mattermost.posts import disarm
from mesh.protocol.adapters.connectors import Skipped
from tests.adapters.connectors.driver import Recorder, connect, failure, listening, reply_to
from tests.adapters.connectors.fakes.mattermost import BOT, DIRECT, FakeMattermost
from tests.adapters.connectors.fakes.service import contents
from tests.support.basics import until


@pytest.fixture
def server():
    with FakeMattermost() as server:
        yield server


def heard(server, *posts):
    server.payload("@transit caught up", channel_id=DIRECT)
    with listening(connect(server)) as inlet:
        inlet.until("caught up")  # from here on, posts are heard in their order
        for post in posts:
            server.push(server.payload(**post))
        server.say("last")
        return inlet.until("last")[1:-1]


def test_what_is_heard(server):
    ignored = [
        {"text": "@transit-two and me@transit"},
        {"text": "@channel hello"},
        {"user_id": BOT},
        {"props": {"from_bot": "true"}},
        {"props": {"from_webhook": "true"}},
        {"type": "system_add_to_channel"},
        {"text": "run `ping @transit` or ``a ` @transit``"},
        {"text": "```sh\nping @transit\n```"},
        {"text": "~~~\n@transit"},
        {"text": "so:\n\n    ping @transit"},
        {"text": "https://social.example/@transit and [me](/@transit)"},
    ]
    wanted = [
        {"text": "```\na\n```\n`b` Hello @Transit. `c`"},
        {"text": "and", "root_id": "p1"},
        {"text": "hi", "channel_id": DIRECT},
    ]
    assert sorted(event.trigger for event in heard(server, *ignored, *wanted)) == ["dm", "mention", "thread"]


def test_a_gap_in_the_sequence_is_filled(server):
    with listening(connect(server)) as inlet:
        server.say("first")
        inlet.until("first")
        server.payload("@transit missed")
        next(server.open_socket().sequence)
        server.emit(server.open_socket(), "typing", {})
        assert inlet.until("missed")


def test_catching_up_leaves_out_what_is_older_than_the_integration(server):
    old = server.payload("@transit long ago", create_at=1000)
    server.payload("@transit revived", root_id=old["id"])
    with listening(connect(server)) as inlet:
        assert [event.content for event in inlet.until("revived")] == ["@transit revived"]


def test_a_throttled_catch_up_keeps_its_cursor_and_goes_on_where_it_stopped(server):
    server.payload("@transit first")
    server.payload("last", channel_id=DIRECT)
    connector, answer, inlet = connect(server), server.answer, Recorder()
    server.answer = lambda request: server.throttled() if DIRECT in request.path else answer(request)
    assert failure(connector.listen(inlet)).wait == server.THROTTLE_SECONDS and inlet.cursor == {}
    server.answer = answer
    with listening(connector, inlet):
        assert len(inlet.until("last")) == 2


def test_a_reply_from_before_the_mention_is_not_heard_after_a_gap(server):
    server.payload("chatter", root_id="p1")
    inlet = Recorder({"at": server.payload("@transit last", root_id="p1")["create_at"]})
    with listening(connect(server), inlet):
        assert [event.trigger for event in inlet.until("last")] == ["mention"]


@pytest.mark.parametrize(
    ("post", "setting", "mode", "root"),
    [
        ({"root_id": "p1"}, "", "", "p1"),
        ({}, "root", "", "own"),
        ({}, "", "root", ""),
        ({"channel_id": DIRECT}, "", "", ""),
        ({"channel_id": DIRECT, "root_id": "p1"}, "", "", "p1"),
        ({"channel_id": DIRECT}, "thread", "", "own"),
        ({"channel_id": DIRECT}, "root", "thread", "own"),
    ],
)
def test_a_reply_goes_where_it_is_meant_and_is_found_there(server, post, setting, mode, root):
    [event] = heard(server, post)
    server.push, connector = lambda post: None, connect(server, reply_mode=setting)
    assert not asyncio.run(connector.find_post(reply_to(event, mode=mode)))
    asyncio.run(connector.post(reply_to(event, mode=mode)))
    assert server.posts[0].sent["root_id"] == (event.key if root == "own" else root)
    assert asyncio.run(connector.find_post(reply_to(event, mode=mode)))


@pytest.mark.parametrize(
    "text", ["@channel", "\\@ALL.", "(@here)", "&#64;all", "&commat;here", "@&#99;hannel", "@al&#x6c;"]
)
def test_a_broadcast_is_disarmed(text):
    assert "\u200b" in disarm(text) and disarm(text).replace("\u200b", "") == text


def test_other_text_is_left_alone():
    assert disarm("@allen, @dataclass, rae@example.com") == "@allen, @dataclass, rae@example.com"


@pytest.mark.parametrize(("sent", "shown"), contents("mattermost"))
def test_whatever_a_post_holds_is_shown_or_named(server, sent, shown):
    assert [event.body for event in heard(server, sent | {"channel_id": DIRECT})] == [shown]


def test_a_post_that_cannot_be_read_is_reported(server):
    assert [type(each) for each in heard(server, {"message": 5})] == [Skipped]


def test_a_bot_in_no_channel_is_working(server):
    server.channels_error = "app.channel.get_channels.not_found.app_error"
    with listening(connect(server)) as inlet:
        assert not inlet.troubles


def test_while_the_channels_cannot_be_listed_new_posts_are_heard_and_the_cursor_stays(server):
    with listening(connect(server)) as inlet:
        cursor, server.channels_error = inlet.cursor, "app.channel.get_channels.get.app_error"
        server.payload("@transit missed")
        next(server.open_socket().sequence)
        server.say("new")
        inlet.until("new")
        assert "Unable to get them" in inlet.troubles[0] and inlet.cursor == cursor
        inlet.is_working, server.channels_error = False, None
        inlet.until("missed")
        until(lambda: inlet.is_working, "the end of the trouble")


def test_the_websocket_opens_however_the_urls_scheme_is_typed(server):
    connector = connect(server, server_url=server.url.replace("http", "Http") + "/")
    assert "The WebSocket opens." in asyncio.run(connector.test())
