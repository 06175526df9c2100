import asyncio
import time

import pytest

from adapters.connectors.telegram import connector as telegram_connector
from mesh.protocol.adapters.connectors import Event, ServiceError, Skipped, Stranger
from mesh.protocol.errors import TransitError
from tests.adapters.connectors.driver import (
    HOOK_URL,
    Recorder,
    connect,
    download,
    failure,
    listening,
    receive,
    reply_to,
)
from tests.adapters.connectors.fakes.service import contents
from tests.adapters.connectors.fakes.telegram import BOT, GROUP, FakeTelegram
from tests.support.basics import until

FROM_BOT = {"message_id": 1, "from": BOT}
PUBLIC_URL = "https://hub.example/hooks/telegram/test"  # It is only ever told to the fake.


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


def test_an_update_that_cannot_be_read_is_reported(polled):
    polled.push(polled.payload(chat="broken"), {"update_id": 700_000_001, "message": 5})
    with listening(connect(polled)) as inlet:
        polled.say("last")
        assert [type(heard) for heard in inlet.until("last")] == [Skipped, Skipped, Event]


@pytest.mark.parametrize("cursor", [{"bot": "4242", "at": time.time() - 8 * 86400}, {"bot": "1", "at": time.time()}])
def test_an_old_or_foreign_offset_hides_nothing(polled, cursor):
    polled.say("lower id")
    with listening(connect(polled), Recorder(cursor | {"offset": 900_000_000})) as inlet:
        assert inlet.until("lower id")


def test_the_webhook_is_registered_where_the_hub_has_an_https_url(telegram):
    assert not connect(telegram).listens
    with listening(connect(telegram, PUBLIC_URL)):
        [request] = telegram.calls("setWebhook")
    assert request.arguments["secret_token"] == telegram.webhook_secret
    assert telegram.registered_url == PUBLIC_URL


def test_polling_removes_our_own_webhook_and_nobody_elses(polled):
    polled.registered_url = "https://other.example/hook"
    assert "Conflict" in failure(connect(polled).listen(Recorder())).message
    assert "Another program" in failure(connect(polled).test()).message
    polled.registered_url = HOOK_URL
    asyncio.run(connect(polled).listen(Recorder()))
    assert polled.registered_url == "" and len(polled.calls("deleteWebhook")) == 1


@pytest.mark.parametrize(("sent", "shown"), contents("telegram"))
def test_whatever_a_message_holds_is_shown_or_named(telegram, sent, shown):
    assert receive(telegram, telegram.payload(**{"text": None} | sent)).body == shown


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"text": "@Transit_Bot, @bob stop"}, "@bob stop"),
        ({"text": "@transit_bot @bob stop", "chat": GROUP}, "@bob stop"),
        ({"text": "@transit_bot@laptop stop"}, "@transit_bot@laptop stop"),
        ({"text": "@bob stop", "forward_origin": {"type": "from_the_future"}}, ""),
        ({"text": "@bob stop", "entities": [{"type": "blockquote", "offset": 0, "length": 9}]}, "> @bob stop"),
    ],
)
def test_own_words_have_no_leading_mention_and_start_with_nobody_elses(telegram, fields, words):
    assert receive(telegram, telegram.payload(**fields)).own_words == words


def test_the_rest_of_an_album_goes_where_its_caption_does(telegram):
    album = {"chat": GROUP, "media_group_id": "a1", "photo": [{"file_id": "f"}]}
    first = receive(telegram, telegram.payload(None, caption="@transit_bot look", **album))
    second = receive(telegram, telegram.payload(None, **album))
    assert first.follows_thread and second.needs_followed_thread and first.thread == second.thread != ""


def test_a_photo_is_fetched_at_its_largest_and_a_refusal_gives_the_reason(telegram):
    sizes = [{"file_id": telegram.add_file(data), "width": len(data)} for data in (b"s", b"large", b"mid")]
    [photo] = receive(telegram, telegram.payload(photo=sizes)).parts
    assert download(connect(telegram), photo) == b"large"
    telegram.files.clear()
    with pytest.raises(ServiceError, match="file is too big"):
        download(connect(telegram), photo)


def test_another_programs_webhook_is_not_taken_over_but_our_former_one_is(telegram):
    telegram.registered_url = "https://other.example/hook"
    assert "Another program" in failure(connect(telegram, PUBLIC_URL).listen(Recorder())).message
    assert not telegram.calls("setWebhook")
    with listening(connect(telegram, PUBLIC_URL), Recorder({"webhook": telegram.registered_url})):
        assert telegram.registered_url == PUBLIC_URL


def test_a_webhook_that_telegram_cannot_reach_is_trouble_and_a_removed_one_is_set_again(telegram, monkeypatch):
    monkeypatch.setattr(telegram_connector, "WEBHOOK_CHECK_SECONDS", 0.01)
    error = {"last_error_date": int(time.time()), "last_error_message": "Connection refused"}
    telegram.webhook_info = error  # With nothing waiting, the error has passed.
    with listening(connect(telegram, PUBLIC_URL)) as inlet:
        telegram.registered_url = ""
        until(lambda: telegram.registered_url, "the webhook")
        assert not inlet.troubles
        telegram.webhook_info = error | {"pending_update_count": 2}
        assert "Connection refused" in until(lambda: inlet.troubles, "the trouble")[0]
    assert "Connection refused" in failure(connect(telegram, PUBLIC_URL).test()).message
