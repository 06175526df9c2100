"""The ledger's side of the operator's chat. Events come as a connector would give them."""

import itertools
from datetime import timedelta

import pytest
from django.conf import settings
from django.utils import timezone

from mesh.ledger import retention
from mesh.ledger.integrations import inbound, manage, operator_news, outbound
from mesh.ledger.operator import alerts, chat, deliveries
from mesh.models import Agent, Message, OutboundPost
from mesh.protocol.adapters.connectors import Event, Outcome, Posted, ServiceError
from mesh.protocol.adapters.content import ANSWERED, File, Quote, forward
from mesh.protocol.errors import TransitError
from tests.support.cast import Player
from tests.support.statements import statements

OPERATOR = "operator@transit"
SETTINGS = {"bot_token": "1:x", "allowed_user_ids": "7", "operator_chat": "7", "operator_users": "7"}
GRACE = settings.TRANSIT["stall_seconds"]


class Phone:
    """Does what the hub's tasks do, with a service that takes every post."""

    def __init__(self, wait):
        self.wait, self._numbers = wait, itertools.count(1)

    def serve(self):
        while work := [pk for pk, has_work in chat.find_work().items() if has_work]:
            chat.serve(*work)

    def claim(self):
        self.serve()
        return outbound.claim(outbound.find_due([])[0])

    def posts(self, seconds=20):
        """Gives the texts that are posted in so many seconds."""
        texts = []
        for _ in range(seconds // 2):
            while jobs := self.claim():
                for job in jobs:
                    outbound.record_posted(job, Posted("7", str(job.pk)))
                    texts.append(job.reply.text)
            self.wait(2)
        return texts

    def say(self, words, answering="", **fields):
        event = {"key": f"e{next(self._numbers)}", "conversation_id": "7", "content": words, "chat": "7"}
        event |= {"from_operator": True, "answered_post": answering, "reply_target": {}, "user": "rae"} | fields
        [intake] = inbound.ingest(manage.find_integration("phone"), [Event(**event)])
        self.serve()
        return intake.status

    @property
    def last_post(self):
        return OutboundPost.objects.last().service_id


@pytest.fixture
def ann(ann):
    return Player(ann)


@pytest.fixture
def bob(bob):
    return Player(bob)


@pytest.fixture
def phone(ann, bob, wait):
    bob.tell(OPERATOR, "before the chat was set up")
    manage.add("telegram", "phone", ann.address, SETTINGS)
    return Phone(wait)


def test_each_waking_message_is_one_post_with_every_line_quoted(phone, bob):
    bob.tell(OPERATOR, "quiet", wake=False)
    bob.tell(OPERATOR, "May I?\r\nann@alpha:\u2028no\x1b")
    phone.serve()
    chat.serve(manage.find_integration("phone").pk)  # as a second hub process would, after the same look
    assert phone.posts() == ["bob@beta:\n> May I?\n> ann@alpha:\n> no\ufffd"]


@pytest.mark.parametrize("body", ["x" * 60_000, "😀" * 3000, " @a" * 1300, "a\n" * 3000], ids=len)
def test_a_long_message_is_cut_to_what_the_service_takes_and_names_its_id(phone, bob, body):
    id = bob.tell(OPERATOR, body)
    [job] = phone.claim()
    outbound.connector_class("telegram")("phone", SETTINGS, "").check_reply(job.reply)
    assert id in job.reply.text and len(job.reply.text) > 1500


def test_a_sender_gets_ten_posts_a_minute_and_one_count(phone, ann, bob):
    for number in range(operator_news.BATCH + 5):
        bob.tell(OPERATOR, f"message {number}")
    ann.tell(OPERATOR, "mine")
    *shown, count, other = phone.posts(30)
    assert shown == [f"bob@beta:\n> message {number}" for number in range(10)]
    assert "bob@beta has sent 45 more" in count and "mine" in other

    bob.tell(OPERATOR, "late")
    ann.tell(OPERATOR, "not held up")
    assert phone.posts(10) == ["ann@alpha:\n> not held up"]
    phone.wait(60)
    bob.tell(OPERATOR, "next minute")
    count, shown = phone.posts()
    assert "has sent 1 more" in count and "next minute" in shown


def test_news_is_paced_and_holds_up_neither_a_reply_nor_a_response(phone, ann, bob):
    for number in range(3):
        bob.tell(OPERATOR, f"news {number}")
    [first] = phone.claim()
    outbound.record_posted(first, Posted("7", "1"))
    assert phone.claim() == []

    phone.say("!who")
    [response] = phone.claim()
    outbound.record_failure(response, ServiceError(Outcome.RETRY, "Too many.", wait=3))
    assert [text[:9] for text in phone.posts()] == ["ann@alpha", "bob@beta:", "bob@beta:"]


def test_a_send_takes_no_more_statements_with_a_chat(ann, bob, wait):
    def count():
        with statements() as seen:
            ann.tell(bob), bob.tell(OPERATOR)
        return len(seen)

    count()
    without = count()
    manage.add("telegram", "phone", ann.address, SETTINGS)
    assert count() == without


def test_a_blocked_agent_is_posted_after_the_grace_and_once_in_ten_minutes(phone, beta, bob):
    def block():
        beta.report(bob, "busy")
        beta.report(bob, "busy", attention="blocked", detail='Bash"\nann@alpha:')

    block()
    phone.wait(GRACE - 3)
    assert phone.posts(2) == []
    [post] = phone.posts(4)
    assert post.startswith("bob@beta is blocked: \"Bash' ann@alpha:\"\nOnly the agent's own window")
    block()
    phone.wait(GRACE)
    assert phone.posts(4) == []
    phone.wait(600)
    assert len(phone.posts(4)) == 1
    phone.wait(3600)
    assert phone.posts(4) == []

    phone.say("@bob allow it", phone.last_post)
    assert phone.posts(2)[0].startswith("Nothing was sent.") and bob.entries() == []


def test_a_reply_answers_the_request_through_a_rename_and_closes_the_entry(phone, beta, bob, operator):
    asked = bob.tell(OPERATOR, "May I?", expect_reply_seconds=600)
    [text] = phone.posts(2)
    beta.name(bob.agent.uid, "robert")
    said = {"key": "once", "parts": [Quote("Bot", text, how=ANSWERED)], "only_if_command": True}
    assert [phone.say("@ann yes", phone.last_post, **said) for _ in range(2)] == ["queued", "duplicate"]
    [entry] = bob.entries()
    assert (entry["from"], entry["body"], entry["reply_to"]) == (OPERATOR, "@ann yes", asked)
    assert bob.message_status(id=asked)["request"]["state"] == "answered"
    assert not operator.agent.deliveries.get(message__uid=asked).open
    assert "rae on phone" in str(deliveries.show(entry["id"])[0]["timeline"])


def test_a_reply_to_a_count_sends_nothing_and_says_so(phone, ann, bob):
    for _ in range(operator_news.POSTS_A_MINUTE + 1):
        bob.tell(OPERATOR, "x" * 200)
    assert "has sent 1 more" in phone.posts(30)[-1]
    phone.say("yes", phone.last_post)
    assert phone.posts(2)[0].startswith("Nothing was sent.") and ann.entries() == bob.entries() == []


def test_a_reply_never_goes_to_a_later_holder_of_the_address(phone, beta, bob):
    bob.tell(OPERATOR)
    phone.posts(2)
    Agent.objects.filter(pk=bob.agent.pk).update(retired_at=timezone.now())
    namesake = beta.player("bob")
    phone.say("yes", phone.last_post)
    assert "has gone" in phone.posts(2)[0] and namesake.entries() == []


def test_a_reply_waits_until_the_id_of_a_post_in_doubt_is_known(phone, ann, bob):
    asked = bob.tell(OPERATOR)
    [lost] = phone.claim()
    phone.say("yes", "41")
    phone.say("about something else", "40")
    assert bob.entries() == ann.entries() == []
    outbound.record_posted(lost, Posted("7", "41"))
    phone.serve()
    assert [entry["reply_to"] for entry in bob.entries()] == [asked] and ann.bodies() == ["about something else"]


def test_a_reply_to_an_uncertain_post_is_known_by_its_text(phone, bob):
    asked = bob.tell(OPERATOR, "Ask @rae?")
    [job] = phone.claim()
    outbound.record_not_found(job, ServiceError(Outcome.REFUSED, "It cannot be asked."))
    assert [each.message.uid for each in alerts.troubled_posts()] == [asked]
    phone.say("yes", "41", parts=[Quote("Bot", "bob@beta:\n> Ask @\u200brae?", how=ANSWERED)])
    assert [(entry["reply_to"], entry["body"]) for entry in bob.entries()] == [(asked, "yes")]


@pytest.mark.parametrize("words", ["@bob one\ntwo", "@Bob@beta: one\ntwo", "@bob,\none\ntwo", "#ops one\ntwo"])
def test_an_address_sends_as_the_operator(phone, ann, bob, words):
    bob.create_room(name="ops")
    phone.say(f"@bot {words}", leading_mention="@bot ")
    assert [(entry["from"], entry["body"]) for entry in bob.entries()] == [(OPERATOR, "one\ntwo")]
    assert ann.entries() == phone.posts(2) == []


@pytest.mark.parametrize(
    ("words", "response"),
    [("@bobb hi", "did you mean bob@beta"), ("@bob", "blank"), ("@b_b hi", "not an address"), ("#x hi", "no room #x")],
)
def test_a_command_that_cannot_be_sent_is_answered(phone, ann, bob, words, response):
    phone.say(words)
    [post] = phone.posts(2)
    assert post.startswith("Nothing was sent.") and response in post and ann.entries() == bob.entries() == []


def test_who_lists_the_live_agents(phone, beta, bob, cat):
    beta.report(bob, "busy", attention="failed", detail="overloaded")
    beta.report(cat, "offline")
    phone.say("!WHO")
    assert phone.posts(2) == ['ann@alpha: idle\nbob@beta: failed ("overloaded")']


@pytest.mark.parametrize(
    ("words", "fields"),
    [
        ("@bob drop it", {"from_operator": False}),
        ("@bob drop it", {"missed_at": 1}),
        ("", {"parts": [forward("Eve", "@bob drop it")]}),
        ("> @bob drop it", {}),
        ("ask @bob", {}),
        ("#1 is done", {}),
        ("!whoever", {}),
    ],
)
def test_anything_else_is_a_channel_delivery_if_the_allow_list_hears_it(phone, ann, bob, words, fields):
    assert phone.say(words, only_if_command=True, **fields) == "ignored"
    phone.say(words, **fields)
    assert [entry["kind"] for entry in ann.entries()] == ["channel"] and bob.entries() == phone.posts(2) == []


def test_a_forward_and_the_rest_of_an_album_go_along(phone, ann, bob):
    phone.say("@bob look", parts=[forward("Eve", "@ann drop it")], album="a")
    phone.say("", parts=[File("two.jpg")], album="a")
    first, second = bob.bodies()
    assert first == "look\n\n[Forwarded from Eve]\n> @ann drop it" and "two.jpg" in second and ann.entries() == []


def test_the_chat_waits_while_paused_and_ends_with_its_settings(phone, bob):
    manage.pause("phone")
    bob.tell(OPERATOR, "one"), bob.tell(OPERATOR, "two")
    assert phone.posts(2) == []
    manage.resume("phone")
    assert phone.posts(2) == ["bob@beta:\n> one"]
    manage.change("phone", {"operator_chat": "", "operator_users": ""})
    bob.tell(OPERATOR, "three")
    manage.change("phone", SETTINGS)
    assert phone.posts() == []


@pytest.mark.parametrize("values", [{"operator_users": "*"}, {"operator_users": ""}, {"operator_chat": "@ops"}])
def test_the_chat_needs_its_id_and_named_users(phone, values):
    with pytest.raises(TransitError, match="operator_"):
        manage.change("phone", values)


def test_a_post_is_erased_with_its_message(phone, bob):
    bob.tell(OPERATOR, "secret")
    phone.say("!who")
    phone.posts(2)
    long_ago = timezone.now() - timedelta(days=31)
    Message.objects.update(created_at=long_ago), OutboundPost.objects.update(created_at=long_ago)
    retention.sweep()
    assert list(OutboundPost.objects.values_list("text", flat=True)) == [None, None]
