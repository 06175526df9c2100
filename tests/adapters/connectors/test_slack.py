import asyncio
import json
from pathlib import Path

import pytest
from slack_sdk import WebClient
from slack_sdk.signature import SignatureVerifier

from adapters.connectors.slack import files
from mesh.protocol.adapters.connectors import Handshake, Outcome, ServiceError, Skipped, Stranger
from mesh.protocol.adapters.content import File
from mesh.protocol.errors import TransitError
from tests.adapters.connectors.driver import Recorder, connect, download, failure, listening, receive, reply_to
from tests.adapters.connectors.fakes.service import contents
from tests.adapters.connectors.fakes.slack import BOT, CHANNEL, FakeSlack


@pytest.fixture
def slack():
    with FakeSlack(webhook=True) as slack:
        slack.push = lambda callback: None
        yield slack


def test_the_fake_agrees_with_the_official_sdk(slack):
    assert SignatureVerifier(slack.signing_secret).is_valid_request(b"{}", slack.signed(b"{}"))
    client, root = WebClient(slack.secret, f"{slack.url}/api/", retry_handlers=[]), slack.payload()["event"]["ts"]
    for number in range(20):
        client.chat_postMessage(channel=CHANNEL, thread_ts=root, text=str(number))
    assert [len(page["messages"]) for page in client.conversations_replies(channel=CHANNEL, ts=root)] == [15, 6]


def test_the_url_check_is_answered(slack):
    assert receive(slack, {"type": "url_verification", "challenge": "c1"}) == Handshake({"challenge": "c1"})


@pytest.mark.parametrize(
    ("fields", "trigger"),
    [
        ({}, "mention"),
        ({"text": f"hi <@{BOT}|transit>"}, "mention"),
        ({"text": "hi", "channel_type": "im"}, "dm"),
        ({"text": "hi", "thread_ts": "1.000001", "subtype": "thread_broadcast"}, "thread"),
        ({"text": f"<@{BOT}2> hi"}, None),
        ({"text": "hi", "channel_type": "mpim"}, None),
        ({"user": BOT}, None),
        ({"subtype": "bot_message", "bot_id": "B0OTHER"}, None),
        ({"subtype": "channel_join"}, None),
        ({"subtype": "message_changed"}, None),
        ({"type": "app_mention", "edited": {"ts": "2.000001"}}, None),
        ({"type": "reaction_added"}, None),
    ],
)
def test_what_is_heard(slack, fields, trigger):
    heard = receive(slack, slack.payload(**fields))
    assert (heard and heard.trigger) == trigger


def test_a_stranger_is_named_only_when_addressing_the_bot(slack):
    assert receive(slack, slack.payload(user="U0EVE")) == Stranger("U0EVE")
    assert receive(slack, slack.payload("chatter", user="U0EVE", thread_ts="1.000001")) is None


def test_the_bot_is_looked_up_once_where_the_event_does_not_name_it(slack):
    connector = connect(slack)
    for _ in range(2):
        assert receive(slack, slack.payload() | {"authorizations": []}, connector).trigger == "mention"
    assert len(slack.calls("auth.test")) == 1


def test_text_stays_text_both_ways(slack):
    event = receive(slack, slack.payload("a &lt;b&gt; &amp;lt;", channel_type="im"))
    assert event.content == "a <b> &lt;"
    asyncio.run(connect(slack).post(reply_to(event, "<!channel> & <@U0RAE>")))
    [post] = slack.posts
    assert post.text == "&lt;!channel&gt; &amp; &lt;@U0RAE&gt;" and post.sent["mrkdwn"] is False


def test_the_limit_counts_the_escaped_text(slack):
    event = receive(slack, slack.payload())
    connect(slack).check_reply(reply_to(event, "&" * 800))
    with pytest.raises(TransitError, match="4,000"):
        connect(slack).check_reply(reply_to(event, "&" * 801))


@pytest.mark.parametrize("mode", ["thread", "root"])
def test_a_post_is_found_by_its_marker_on_any_page(slack, mode):
    connector, event = connect(slack), receive(slack, slack.payload(thread_ts="1.000001"))
    thread = {"thread_ts": "1.000001"} if mode == "thread" else {}
    for number in range(41):
        slack.payload("chatter", **thread)
        if number == 20:
            asyncio.run(connector.post(reply_to(event, mode=mode)))
    assert slack.posts[0].thread == thread.get("thread_ts")
    assert asyncio.run(connector.find_post(reply_to(event, mode=mode)))
    assert not asyncio.run(connector.find_post(reply_to(event, mode=mode, id="dlv_000000000002")))


def test_a_thread_that_cannot_be_read_proves_nothing(slack):
    slack.may_read_threads = False
    assert "missing_scope" in failure(connect(slack).find_post(reply_to(receive(slack, slack.payload())))).message


@pytest.mark.parametrize(
    ("code", "outcome"),
    [("not_in_channel", Outcome.REFUSED), ("ratelimited", Outcome.RETRY), ("internal_error", Outcome.UNKNOWN)],
)
def test_an_error_in_a_200_is_an_error(slack, code, outcome):
    slack.answer = lambda request: (200, {"ok": False, "error": code})
    assert failure(connect(slack).post(reply_to(receive(slack, slack.payload())))).outcome is outcome


def test_a_missing_scope_is_found_before_the_first_reply(slack):
    slack.scopes = "channels:history"
    assert "chat:write" in failure(connect(slack).test()).message


def test_frames_that_cannot_be_read_do_not_stop_socket_mode():
    with FakeSlack() as slack, listening(connect(slack)) as inlet:
        for frame in (b"{", b"[]", {"type": "events_api", "payload": 5}):
            slack.open_socket().send(frame)
        slack.push({"type": "event_callback", "event": {"type": "message", "text": 5}})
        slack.say("last")
        assert {event.key for event in inlet.until("last")} == {f"{CHANNEL}:{slack.last['event']['ts']}"}


def test_the_manifest_asks_for_what_the_connector_uses():
    manifest = json.loads((Path(__file__).parents[3] / "docs/connectors/slack-manifest.json").read_text())
    scopes, events = (
        manifest["oauth_config"]["scopes"]["bot"],
        manifest["settings"]["event_subscriptions"]["bot_events"],
    )
    assert "chat:write" in scopes and "message.im" in events
    assert {f"{event.removeprefix('message.')}:history" for event in events} <= set(scopes)


@pytest.mark.parametrize(("sent", "shown"), contents("slack"))
def test_whatever_a_message_holds_is_shown_or_named(slack, sent, shown):
    assert receive(slack, slack.payload(channel_type="im", **sent)).body == shown


def test_own_words_are_as_typed_and_without_the_leading_mention(slack):
    forward = [{"is_share": True, "text": "@ann stop"}]
    event = receive(slack, slack.payload(f"<@{BOT}>: <#C1|ops> a &amp; b", attachments=forward))
    assert event.own_words == "#ops a & b"


def test_forwards_within_forwards_come_to_an_end(slack):
    attachment = {"is_share": True, "text": "innermost"}
    for _ in range(200):
        attachment = {"is_share": True, "attachments": [attachment]}
    assert "forwarded too many times" in receive(slack, slack.payload(attachments=[attachment])).body


def test_a_message_that_cannot_be_read_is_reported(slack):
    assert isinstance(receive(slack, slack.payload(channel={"id": CHANNEL})), Skipped)


def test_where_everybody_is_heard_an_apps_post_is_heard_only_from_a_known_person(slack):
    connector = connect(slack, allowed_users="*")
    persons, bots = slack.payload(bot_id="B0APP"), slack.payload(bot_id="B0OTHER", user="U0OTHER")
    assert isinstance(receive(slack, persons, connector), Stranger)
    slack.scopes += ",users:read"
    assert receive(slack, persons, connector).trigger == "mention"
    assert isinstance(receive(slack, bots, connector), Stranger)


def test_socket_mode_does_not_pass_for_working_with_a_wrong_bot_token():
    with FakeSlack() as slack:
        assert "invalid_auth" in failure(connect(slack, bot_token="xoxb-wrong").listen(Recorder())).message


def test_a_file_that_comes_as_its_id_is_looked_up(slack):
    [file] = receive(
        slack, slack.payload(files=[{"id": slack.add_file(b"ok"), "file_access": "check_file_info"}])
    ).parts
    assert download(connect(slack), file) == b"ok"


def test_an_app_without_the_scope_for_files_passes_its_test_and_is_told_what_to_add(slack):
    slack.scopes = "chat:write"
    assert "lacks the scope files:read" in " ".join(asyncio.run(connect(slack).test()))
    with pytest.raises(ServiceError, match="lacks the scope files:read"):
        download(connect(slack), File("a.log", slack.add_file(b"ok")))


def test_the_sign_in_page_is_not_taken_for_the_file(slack):
    slack.download_faults.append((200, b"<html>", {"Content-Type": "text/html; charset=utf-8"}))
    with pytest.raises(ServiceError, match="web page"):
        download(connect(slack), File("a.png", slack.add_file(b"ok")))


@pytest.mark.parametrize(
    ("url", "is_own"),
    [
        ("https://files.slack.com/files-pri/T-F/download/api", True),
        ("https://files-origin.slack.com:443/files-pri/T-F/a.png", True),
        ("http://files.slack.com/files-pri/T-F/a.png", False),
        ("https://files.slack.com:8443/files-pri/T-F/a.png", False),
        ("https://files.slack.com.example/a.png", False),
        ("https://notslack.com/a.png", False),
        ("https://slack.com/api/auth.revoke", False),
    ],
)
def test_which_hosts_are_slacks_own(url, is_own):
    assert files.is_own("https://proxy.example/api", url) is is_own
