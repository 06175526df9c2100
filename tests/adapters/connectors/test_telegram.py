import asyncio
import time

import pytest

from mesh.protocol.connectors import Event, Stranger
from mesh.protocol.errors import TransitError
from tests.adapters.connectors.driver import HOOK_URL, Recorder, connect, failure, listening, receive, reply_to
from tests.adapters.connectors.fakes.telegram import BOT, GROUP, FakeTelegram

FROM_BOT = {"message_id": 1, "from": BOT}


@pytest.fixture
def telegram():
    with FakeTelegram(webhook=True) as telegram:
        telegram.push = lambda *updates: None
        yield telegram


@pytest.fixture
def polled():
    with FakeTelegram() as telegram:
        yield telegram


@pytest.mark.parametrize(
    ("fields", "trigger"),
    [
        ({"text": "😀 @Transit_Bot, hi"}, "mention"),
        ({"text": "/ask@transit_bot hi"}, "mention"),
        ({"text": None, "caption": "@transit_bot", "photo": [{"file_id": "f"}]}, "mention"),
        ({"text": "Transit", "entities": [{"type": "text_mention", "user": BOT}]}, "mention"),
        ({"reply_to_message": FROM_BOT}, "thread"),
        ({"reply_to_message": FROM_BOT | {"forum_topic_created": {"name": "Builds"}}}, None),
        ({"text": "@transit_bot2 me@transit_bot"}, None),
        ({"text": "@transit_bot", "from": {"id": 5001, "is_bot": True}}, None),
        ({"text": None, "new_chat_members": [BOT], "reply_to_message": FROM_BOT}, None),
        ({}, None),
    ],
)
def test_what_is_heard_in_a_group(telegram, fields, trigger):
    heard = receive(telegram, telegram.payload(chat=GROUP, **fields))
    assert (heard and heard.trigger) == trigger


def test_an_edit_is_ignored(telegram):
    assert receive(telegram, {"update_id": 1, "edited_message": telegram.payload()["message"]}) is None


def test_an_anonymous_administrator_is_heard_only_through_the_chat(telegram):
    update = telegram.payload("@transit_bot hi", chat=GROUP, sender_chat=GROUP)
    assert isinstance(receive(telegram, update), Stranger)
    assert isinstance(receive(telegram, update, connect(telegram, allowed_chat_ids=str(GROUP["id"]))), Event)


@pytest.mark.parametrize("is_topic", [True, False])
def test_only_a_topic_is_a_conversation_of_its_own(telegram, is_topic):
    event = receive(
        telegram, telegram.payload("@transit_bot", chat=GROUP, message_thread_id=9, is_topic_message=is_topic)
    )
    asyncio.run(connect(telegram).post(reply_to(event, "*plain* <b>")))
    [post] = telegram.posts
    assert event.conversation_id.endswith(":9") == ("message_thread_id" in post.sent) == is_topic
    assert post.text == "*plain* <b>" and "parse_mode" not in post.sent


def test_a_reply_follows_a_group_that_became_a_supergroup(telegram):
    telegram.moved_chats = {5001: GROUP["id"]}
    asyncio.run(connect(telegram).post(reply_to(receive(telegram, telegram.payload()))))
    assert [post.sent["chat_id"] for post in telegram.posts] == [GROUP["id"]]


def test_the_limit_counts_utf16_units(telegram):
    event = receive(telegram, telegram.payload())
    connect(telegram).check_reply(reply_to(event, "😀" * 2048))
    with pytest.raises(TransitError, match="4,096"):
        connect(telegram).check_reply(reply_to(event, "😀" * 2049))


def test_an_update_that_cannot_be_read_is_passed_over(polled):
    polled.push(polled.payload(chat="broken"), {"update_id": 700_000_001, "message": 5})
    with listening(connect(polled)) as inlet:
        polled.say("last")
        assert len(inlet.until("last")) == 1


@pytest.mark.parametrize("cursor", [{"bot": "4242", "at": time.time() - 8 * 86400}, {"bot": "1", "at": time.time()}])
def test_an_old_or_foreign_offset_hides_nothing(polled, cursor):
    polled.say("lower id")
    with listening(connect(polled), Recorder(cursor | {"offset": 900_000_000})) as inlet:
        assert inlet.until("lower id")


def test_the_webhook_is_registered_where_the_hub_has_an_https_url(telegram):
    assert not connect(telegram).listens
    with listening(connect(telegram, "https://hub.example/hooks/telegram/test")):
        [request] = telegram.calls("setWebhook")
    assert request.arguments["secret_token"] == telegram.webhook_secret
    assert telegram.registered_url == "https://hub.example/hooks/telegram/test"


def test_polling_removes_our_own_webhook_and_nobody_elses(polled):
    polled.registered_url = "https://other.example/hook"
    assert "Conflict" in failure(connect(polled).listen(Recorder())).message
    assert "Another program" in failure(connect(polled).test()).message
    polled.registered_url = HOOK_URL
    asyncio.run(connect(polled).listen(Recorder()))
    assert polled.registered_url == "" and len(polled.calls("deleteWebhook")) == 1
