"""Whom each connector takes for the operator, and what it makes of an agent's words."""

import asyncio
import re

import pytest

from mesh.protocol.adapters.connectors import Event, PostKind, Reply
from tests.adapters.connectors.driver import connect, failure, listening, receive
from tests.adapters.connectors.fakes import mattermost, slack, telegram

FAKES = (telegram.FakeTelegram, slack.FakeSlack, mattermost.FakeMattermost)


def commands(heard):
    return isinstance(heard, Event) and heard.from_operator


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, True),
        ({"from": {"id": 8}}, False),
        ({"chat": {"id": telegram.PERSON, "type": "private"}}, False),
        ({"sender_chat": telegram.GROUP}, False),
        ({"from": {"id": telegram.PERSON, "is_bot": True}}, False),
    ],
)
def test_telegram_hears_the_operator_only_in_person_and_in_the_chat(fields, expected):
    with telegram.FakeTelegram(webhook=True) as service:
        chat = {"operator_chat": str(telegram.GROUP["id"]), "allowed_chat_ids": "*"}
        connector = connect(service, **service.operator_settings | chat)
        update = service.payload("@transit_bot @bob go", **{"chat": telegram.GROUP} | fields)
        assert commands(receive(service, update, connector)) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, True), ({"user": "U0EVE"}, False), ({"channel": "C0OTHER"}, False), ({"bot_id": "B0APP"}, False)],
)
def test_slack_hears_the_operator_only_in_person_and_in_the_chat(fields, expected):
    with slack.FakeSlack(webhook=True) as service:
        connector = connect(service, **service.operator_settings, allowed_users=f"{slack.PERSON},U0EVE")
        assert commands(receive(service, service.payload(f"<@{slack.BOT}> @bob go", **fields), connector)) == expected


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        (f"<@{slack.BOT}> @<mailto:bob@beta|bob@beta> a &lt; b", "@bob@beta a < b"),
        ("<#C0OPS|ops> see <https://example.com>", "#ops see https://example.com"),
    ],
)
def test_slack_gives_an_operator_off_the_allow_list_commands_alone_and_as_typed(text, typed):
    with slack.FakeSlack(webhook=True) as service:
        connector = connect(service, **service.operator_settings, allowed_users="U0EVE")
        event = receive(service, service.payload(text), connector)
        assert (event.own_words, event.from_operator, event.only_if_command) == (typed, True, True)


def test_mattermost_hears_the_operator_only_in_person_and_in_the_chat():
    with mattermost.FakeMattermost() as service:
        service.payload("missed")
        with listening(connect(service, **service.operator_settings, allowed_users="*")) as inlet:
            service.say("colleague", user_id="eve")
            service.say("elsewhere", channel_id=mattermost.DIRECT)
            service.say("app", props={"from_oauth_app": "true"})
            service.say("webhook", props={"from_webhook": "true"})
            service.command("last")
            heard = [(each.content, bool(each.missed_at)) for each in inlet.until("last") if commands(each)]
            assert heard == [("missed", True), ("last", False)]


@pytest.mark.parametrize("fake", FAKES, ids=lambda fake: fake.kind)
def test_an_agents_words_notify_nobody_and_an_address_stays_whole(fake):
    text = "bob@beta:\n> @channel _@rae &#64;rae <!here> <@U0RAE> ![x](http://example.com/x)"
    with fake(webhook=True) as service:
        service.push = lambda *echo: None
        connector = connect(service, **service.operator_settings)
        target = connector.news_target(service.operator_settings["operator_chat"], 0)
        posted = asyncio.run(
            connector.post(Reply("", "", "", "", target, "", text, "root", PostKind.MESSAGE, "post_1"))
        )
        [post] = service.posts
        armed = {"telegram": r"(?<![a-z])@\w", "slack": "<", "mattermost": r"(?<![a-z])@\w|&#|\]\("}[service.kind]
        assert post.text.startswith("bob@beta:") and not re.search(armed, post.text)
        assert posted == (service.operator_settings["operator_chat"], str(post.id)) and post.thread is None


@pytest.mark.parametrize(("fake", "chat"), [*zip(FAKES, ("404", "C0ELSEWHERE", "elsewhere"), strict=True)])
def test_the_test_finds_a_chat_that_the_bot_is_not_in(fake, chat):
    with fake() as service:
        connector = connect(service, **service.operator_settings | {"operator_chat": chat})
        assert f"operator_chat {chat}" in failure(connector.test()).message and not service.posts
