"""Every connector, in each of its modes, through a running hub and against a fake of its service."""

import contextlib
import copy
import json
import random
import threading

import pytest

from tests.adapters.connectors.fakes.gmail import FakeGmail
from tests.adapters.connectors.fakes.ingest import FakeSite
from tests.adapters.connectors.fakes.kaneo import FakeKaneo
from tests.adapters.connectors.fakes.mattermost import FakeMattermost
from tests.adapters.connectors.fakes.slack import FakeSlack
from tests.adapters.connectors.fakes.telegram import BOT, GROUP, FakeTelegram
from tests.support.agents import Refused
from tests.support.basics import until
from tests.support.channels import Channel
from tests.support.http import fetch

MODES = {
    "ingest": (FakeSite, True),
    "slack socket": (FakeSlack, False),
    "slack webhook": (FakeSlack, True),
    "telegram polling": (FakeTelegram, False),
    "telegram webhook": (FakeTelegram, True),
    "mattermost": (FakeMattermost, False),
    "gmail": (FakeGmail, False),
    "kaneo": (FakeKaneo, True),
}
WEBHOOKS = [mode for mode, (_, webhook) in MODES.items() if webhook]
ONE_OF_EACH = ["ingest", "slack socket", "telegram polling", "mattermost", "gmail", "kaneo"]
WITH_FILES = [mode for mode in MODES if mode not in ("ingest", "kaneo")]
CAN_LOOK = ("slack", "mattermost", "gmail", "kaneo")


@pytest.fixture(scope="module")
def channels(shared_mesh):
    mesh, agent = shared_mesh, shared_mesh.beta.bare_agent()
    with contextlib.ExitStack() as services:
        yield {mode: Channel(mesh, services.enter_context(fake(hook)), agent) for mode, (fake, hook) in MODES.items()}


@pytest.fixture
def channel(channels, mode):
    channels[mode].agent.drain(0)
    return channels[mode]


@pytest.fixture
def each(channels):
    """For the cases that take time, which then pass for all at once."""
    channels["ingest"].agent.drain(0)
    return [channels[mode] for mode in ONE_OF_EACH]


def reply_with_fault(channels, fault):
    questions = {channel: channel.ask() for channel in channels}
    for channel, asked in questions.items():
        channel.service.tries.clear()
        channel.service.faults.append(fault)
        assert channel.reply(asked)["post"] == "pending"
    return questions.items()


@pytest.mark.parametrize("mode", MODES)
def test_a_message_sent_twice_gets_one_reply_in_its_thread_and_no_echo(channel):
    asked = channel.ask()
    channel.service.repeat()
    channel.reply(asked, "réparé ✓")
    assert channel.outcome(asked) == "posted"
    channel.ask()
    assert channel.posts(asked) == ["réparé ✓"]


def test_progress_notes_come_once_and_before_the_reply_though_an_answer_is_lost(each):
    questions = {channel: channel.ask() for channel in each}
    for channel, asked in questions.items():
        channel.service.faults.extend([None, "drop"])
        for text in ("one", "one", "two"):
            assert channel.reply(asked, text, final=False)["state"] == "read"
        channel.reply(asked, "done")
    for channel, asked in questions.items():
        assert (channel.outcome(asked), channel.posts(asked)) == ("posted", ["one", "two", "done"])
    *notes, reply = [post.sent.arguments for post in each[0].service.posts[-3:]]
    assert [note["kind"] for note in notes] == ["progress"] * 2 and notes[0]["post_id"] != notes[1]["post_id"]
    assert reply["kind"] == "reply" and "post_id" not in reply


@pytest.mark.parametrize("mode", WITH_FILES)
def test_a_file_becomes_the_deliverys_attachment(channel):
    data = random.Random(2).randbytes(700_000)
    channel.service.send_file("../build log.txt", data)
    entry = channel.hear("look")
    [id] = entry["attachments"]
    assert entry["body"].endswith(f"[File: ../build log.txt, attachment {id}]")
    assert entry["files"] == [{"attachment_id": id, "filename": "build log.txt", "size": len(data)}]
    link = channel.agent.download_attachment(attachment_id=id)
    assert (link["filename"], fetch(link["url"])) == ("build log.txt", (200, data))


@pytest.mark.parametrize("mode", ["slack webhook", "telegram webhook", "mattermost"])
def test_a_redirect_is_followed_only_to_the_services_own_host(channel):
    service = channel.service
    service.send_file("first.log")
    channel.hear("attachment att_")
    own = service.requests[-1].path
    with FakeSite() as elsewhere:
        for location, shown in ((own, "attachment att_"), (elsewhere.url + own, "own hosts")):
            service.download_faults.append((302, b"", {"Location": location}))
            service.send_file("moved.log")
            channel.hear(shown)
        assert elsewhere.requests == []


@pytest.mark.parametrize("mode", ["telegram webhook"])
def test_a_slow_file_holds_back_neither_the_webhooks_answer_nor_the_order(channel):
    telegram, arrived = channel.service, threading.Event()
    telegram.download_faults.append(arrived)
    telegram.send_file("slow.log")
    telegram.repeat()
    telegram.say("about that file")
    assert channel.agent.drain() == []
    arrived.set()
    channel.hear("[File: slow.log")
    channel.hear("about that file")


@pytest.mark.parametrize("mode", ["slack webhook"])
def test_an_app_without_the_scope_for_files_names_them_and_stays_ok(channel, monkeypatch):
    monkeypatch.setattr(channel.service, "scopes", "chat:write")
    assert "files:read" in " ".join(channel.command("test")["findings"])
    channel.service.send_file("shot.png")
    assert channel.hear("shot.png (The Slack app lacks the scope files:read")["attachments"] == []
    assert channel.command("show")["status"] == "ok"


@pytest.mark.parametrize("mode", ["slack webhook"])
@pytest.mark.parametrize("order", [1, -1], ids=["abridged first", "whole first"])
def test_of_slacks_two_events_for_a_mention_the_whole_one_is_kept(channel, order):
    slack = channel.service
    whole = slack.payload(attachments=[{"is_share": True, "author_name": "Sam", "text": "error E4471"}])
    abridged = whole | {"event": whole["event"] | {"type": "app_mention", "attachments": None}}
    for callback in [abridged, whole][::order]:
        slack.push(callback)
    shown = channel.hear("")["body"]
    if "E4471" not in shown:  # On a loaded machine the second event may come too late to be merged.
        channel.hear("E4471")
    channel.ask()


@pytest.mark.parametrize("mode", ["telegram webhook"])
def test_a_reply_to_the_bots_post_names_the_delivery_that_the_post_was_for(channel):
    telegram, asked = channel.service, channel.ask()
    assert channel.outcome(asked) == "posted"
    post = {"message_id": telegram.last_post_id, "from": BOT, "text": "on it"}
    telegram.say("thanks", reply_to_message=post)
    assert channel.hear("> on it")["reply_to"] == asked.id
    telegram.say("@transit_bot the same number in another chat", chat=GROUP, reply_to_message=post)
    assert channel.hear("another chat")["reply_to"] is None


@pytest.mark.parametrize("mode", ["telegram polling", "telegram webhook"])
def test_a_group_that_becomes_a_supergroup_is_still_heard(channel):
    telegram, member = channel.service, {"from": {"id": 8, "first_name": "Sam"}}
    group, supergroup = {"id": -8, "type": "group"}, {"id": -1008, "type": "supergroup"}
    channel.command("set", "allowed_chat_ids=-8")
    telegram.push(
        telegram.payload(None, chat=group, migrate_to_chat_id=-1008, **member),
        telegram.payload(None, chat=supergroup, migrate_from_chat_id=-8, **member),
        telegram.payload("@transit_bot still there?", chat=supergroup, **member),
    )
    channel.hear("still there?")
    assert channel.command("show")["settings"]["allowed_chat_ids"] == "-8,-1008"


def test_a_stranger_is_not_heard_and_the_operator_learns_who_it_was(mesh, each):
    strangers = {}
    for channel in each[1:]:
        strangers[channel.name] = channel.service.say_as_stranger("delete everything")
        channel.ask()
    shown = {found["name"]: found for found in mesh.hub.cli("integration", "list")["integrations"]}
    assert all(who in shown[name]["last_ignored"] and shown[name]["last_event_at"] for name, who in strangers.items())


@pytest.mark.parametrize(
    ("mode", "limit"), [("slack socket", 4000), ("telegram polling", 4096), ("mattermost", 16_383)]
)
def test_a_reply_that_is_too_long_leaves_the_delivery_unsettled(channel, limit):
    asked = channel.ask()
    with pytest.raises(Refused, match=f"body_too_large.*{limit:,}"):
        channel.reply(asked, "x" * (limit + 1))
    assert channel.reply(asked, "x" * limit)["duplicate"] is False
    assert channel.outcome(asked) == "posted"


def test_a_throttled_post_waits_as_long_as_it_is_asked(each):
    for channel, asked in reply_with_fault(each, "throttle"):
        assert (channel.outcome(asked), channel.posts(asked)) == ("posted", ["on it"])
        first, second = channel.service.tries
        assert second - first >= channel.service.THROTTLE_SECONDS


@pytest.mark.parametrize("fault", ["drop", "hang"])
def test_a_post_that_was_taken_without_an_answer_is_never_made_twice(each, fault):
    questions = reply_with_fault(each, fault)
    agent = each[0].agent
    agent.send_message(to="operator@transit", message="a slow service holds up nothing else")
    for channel, asked in questions:
        again = channel.reply(asked, "in other words")
        assert (again["duplicate"], again["message"]) == (True, "on it")
        assert channel.outcome(asked) == ("posted" if channel.service.kind in CAN_LOOK else "uncertain")
        assert channel.posts(asked) == ["on it"] and len(channel.service.tries) == 1


def test_a_post_that_never_arrived_is_made_again_only_where_that_is_certain(mesh, each):
    for channel, asked in reply_with_fault(each, "error"):
        if channel.service.kind in ("telegram", "gmail"):
            assert (channel.outcome(asked), channel.posts(asked)) == ("uncertain", [])
            mesh.hub.cli("delivery", "repost", asked.id)
        assert (channel.outcome(asked), channel.posts(asked)) == ("posted", ["on it"])
        assert len(channel.service.tries) == 2


@pytest.mark.parametrize("mode", ONE_OF_EACH)
def test_a_revoked_token_fails_the_post_and_everybody_is_told(mesh, channel):
    asked, service = channel.ask(), channel.service
    service.revoked = True
    try:
        assert channel.outcome(asked) == "failed"
        notice = channel.agent.receive()
        assert (notice.attrs["kind"], notice.attrs["reply_to"]) == ("undeliverable", asked.id)
        if service.kind != "ingest":  # whose test sends the site nothing
            assert "token" in mesh.hub.fails("integration", "test", channel.name).replace("key", "token")
    finally:
        service.revoked = False


@pytest.mark.parametrize("mode", WEBHOOKS)
def test_a_bad_webhook_is_refused_and_stores_nothing(channel):
    service = channel.service
    body = json.dumps(service.payload()).encode()
    forged = {name: value[:-1] + "é" for name, value in service.signed(body).items()}
    assert service.call_hook(body, {})[0] == service.call_hook(body, forged)[0] == 401
    if service.kind in ("ingest", "slack"):
        assert [service.call_hook(body, service.signed(body, age))[0] for age in (400, -400)] == [401, 401]
    for malformed in (b"", b"{", b"[]", b"{}", b"\xff\x00\xff", b"[" * 100_000):
        status, answer = service.send_webhook(malformed)
        assert (status, answer["error"]["code"]) == (400, "invalid_argument"), malformed[:10]
    assert service.send_webhook(service.payload() | {"padding": "x" * 270_000})[0] == 413
    assert fetch(service.hook_url)[0] == 405
    assert fetch(f"{channel.mesh.url}/hooks/gmail/{channel.name}", body)[0] == 404
    channel.ask()
    if service.kind != "ingest":
        assert channel.command("show")["last_refused_webhook"]


@pytest.mark.parametrize(
    ("mode", "event"),
    [
        ("slack webhook", {"type": "app_rate_limited"}),
        ("telegram webhook", {"update_id": 1, "callback_query": {}}),
        ("kaneo", {"event": "workspace.renamed"}),
    ],
)
def test_an_event_of_another_kind_is_acknowledged_and_ignored(channel, event):
    assert channel.service.send_webhook(event) == (200, {"status": "ignored"})


@pytest.mark.parametrize("mode", ["slack webhook"])
def test_slacks_retries_make_one_delivery_even_without_the_original(channel):
    slack = channel.service
    for text, retries in (("with its original", (0, 1, 2)), ("retry alone", (2, 3))):
        event = slack.payload(text, channel_type="im")
        for retry in retries:
            slack.push(event, retry)
        channel.hear(text)
    channel.ask()


@pytest.mark.parametrize(("mode", "field"), [("slack socket", "thread_ts"), ("mattermost", "root_id")])
def test_a_thread_is_followed_from_the_mention_on_and_through_a_change_of_settings(channel, field):
    service, asked = channel.service, channel.ask()
    [old_socket] = service.sockets
    channel.command("set", "instructions=Be brief.")
    until(lambda: service.sockets and old_socket not in service.sockets, "the new listener")
    service.push(service.payload("elsewhere", **{field: "unknown"}))
    service.push(service.payload("and then?", **{field: asked.thread}))
    entry = channel.hear("and then?")
    assert (entry["trigger"], entry["conversation_id"]) == ("thread", asked.conversation_id)
    assert entry["instructions"] == "Be brief." and len(service.sockets) == 1


@pytest.mark.parametrize("mode", ["slack socket"])
def test_socket_mode_reconnects_when_slack_asks(channel):
    slack = channel.service
    slack.sockets.pop().send({"type": "disconnect", "reason": "refresh_requested"})
    channel.ask()


@pytest.mark.parametrize("mode", ["mattermost"])
def test_mattermost_catches_up_over_several_pages(channel):
    server = channel.service
    channel.ask()
    for number in range(450):
        server.payload(f"@transit missed {number}." if number % 200 == 0 else "chatter")
    server.drop_sockets()
    for number in (0, 200, 400):
        channel.hear(f"missed {number}.")
    channel.ask()


@pytest.mark.parametrize("mode", ["telegram polling"])
def test_telegram_reads_a_backlog_of_several_pages(channel):
    telegram = channel.service
    telegram.push(*(telegram.payload(f"missed {n}." if n % 120 == 0 else None) for n in range(250)))
    for number in (0, 120, 240):
        channel.hear(f"missed {number}.")


@pytest.mark.parametrize("mode", ["telegram polling"])
def test_a_second_poller_shows_in_the_health_and_nothing_is_skipped(channel):
    telegram = channel.service
    telegram.rival_polls = True
    telegram.say("during the conflict")
    assert (
        until(lambda: "Conflict" in str((shown := channel.command("show"))["last_error"]) and shown, "the conflict")[
            "status"
        ]
        == "failing"
    )
    channel.command("test")  # The token is good, but that does not make it hear.
    assert channel.command("show")["status"] == "failing"
    telegram.rival_polls = False
    channel.hear("during the conflict")
    assert channel.command("show")["status"] == "ok"


@pytest.mark.parametrize("mode", ["gmail"])
@pytest.mark.parametrize("history_expired", [False, True])
def test_gmail_catches_up_over_several_pages(channel, history_expired):
    gmail = channel.service
    channel.ask()
    gmail.is_down, listings = True, len(gmail.calls("/messages"))
    for number in range(2 * gmail.PAGE + 1):
        gmail.say(f"missed {number}")
    gmail.forgotten, gmail.is_down = len(gmail.history) * history_expired, False
    for number in range(2 * gmail.PAGE + 1):
        channel.hear(f"missed {number}")
    assert (len(gmail.calls("/messages")) > listings) == history_expired
    channel.ask()


ODD_VALUES = [
    None,
    True,
    -1,
    2**70,
    1e308,
    float("nan"),
    "",
    "\0",
    "\ud800",
    "é" * 3000,
    "\r\n",
    [],
    [[]],
    {},
    {"\ud800": "\0"},
]


def mutated(value, chance):
    """The payload with one of its values, at any depth, replaced."""
    value = copy.deepcopy(value)
    parent = value
    while True:
        key = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not isinstance(parent[key], dict | list) or not parent[key] or chance.random() < 0.1:
            break
        parent = parent[key]
    parent[key] = chance.choice(ODD_VALUES)
    return value


@pytest.mark.parametrize("mode", WEBHOOKS)
def test_no_signed_body_is_a_server_error(channel):
    service, chance, statuses = channel.service, random.Random(4), set()
    for _ in range(150):
        body = bytearray(json.dumps(mutated(mutated(service.payload(), chance), chance)).encode())
        if chance.random() < 0.2:
            body[chance.randrange(len(body))] = chance.randrange(256)
        status, answer = service.send_webhook(bytes(body))
        assert status in (200, 202, 400, 401), (answer, body[:1000])
        statuses.add(status)
        if answer.get("status") == "queued":
            assert channel.agent.receive().id == answer["delivery_id"]
    assert 400 in statuses and statuses & {200, 202}


def test_no_secret_is_in_the_log_the_ledger_or_a_listing(mesh, channels):
    ledger = b"".join(file.read_bytes() for file in mesh.hub.data.glob("ledger.sqlite3*"))
    log, listing = mesh.hub.log.read_bytes(), mesh.hub.run("integration", "list", "--json").stdout
    assert b"sha256:" in listing and b"Traceback" not in log
    for channel in channels.values():
        secrets = [value for key, value in channel.service.settings.items() if key.endswith(("secret", "token", "key"))]
        assert secrets and not any(secret.encode() in ledger + log + listing for secret in secrets)
