"""The Work page, the team on the overview, and starting and stopping agents."""

import re
from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from mesh.ledger.agents.lookup import find_agent
from mesh.ledger.db import transactions
from mesh.ledger.delivery import overlaps
from mesh.ledger.membership import presence
from mesh.ledger.operations import OPERATIONS
from mesh.ledger.operator.action_log import Actor
from mesh.ledger.operator.team import work
from mesh.ledger.spawning import host_calls
from mesh.ledger.spawning.agents import record_answer
from mesh.models import HostCall, Request, User
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import wire
from tests.admin.scene import HOSTILE, page_of
from tests.support.cast import Player, become

GRACE = 60
WORK = "/admin/mesh/request/"
START = {"host": "beta", "harness": "pi", "name": "w1", "folder": "~/code/shop"}


def ask(asker, to, words="run the tests", seconds=3600, is_shown=True, **more):
    id = asker.tell(to, words, expect_reply_seconds=seconds, **more)
    if is_shown:
        to.acknowledge(id)
    return id


def request_of(id):
    return Request.objects.get(message__uid=id)


def listed(console, **query):
    return [(line.depth, line.request.words) for line in console.get(WORK, query).context["page"].lines]


def reasons(console):
    return [line.stall and line.stall.reason for line in console.get(WORK).context["page"].lines]


def words_on(console, page):
    return " ".join(re.sub("<[^>]*>", "", console.get(page).text).split())


def edit(*players, path="orders.py"):
    for player in players:
        overlaps.record_edits(player.caller, [wire.EditedFile("c0ffee", path, "main")])


def needs(console):
    found = console.get("/admin/").context["needs"]
    return {kind: len(some.rows) + some.more for kind, some in found._asdict().items() if some.rows}


def dismiss_all(console):
    page = console.get("/admin/").text
    for alert, about in re.findall(r'name="alert" value="(.*?)".*?name="about" value="(.*?)"', page):
        console.post("/admin/dismiss/", {"alert": alert, "about": about})


def test_each_request_is_under_its_state(console, clock, ann, bob):
    bob.tell(ann, "all green", reply_to=ask(ann, bob, "answered"))
    ann.cancel_message(id=ask(ann, bob, "cancelled"))
    bob.refuse(ask(ann, bob, "dead", is_shown=False), "refused", retryable=False)
    ask(ann, bob, "expired", seconds=5)
    ask(ann, bob, "open")
    clock.let_pass(10)
    for state in Request.State.values:
        assert listed(console, show=state) == [(0, state)]
    assert "ann@alpha asked bob@beta all green" in words_on(console, f"{WORK}?show=answered")
    away = console.get("/admin/").context["away"]
    assert (away.asked, away.closed) == (5, {"answered": 1, "expired": 1, "cancelled": 1, "dead": 1})


def test_the_summary_covers_the_chosen_span(console, ann, bob):
    bob.tell(ann, "all green", reply_to=ask(ann, bob))
    Request.objects.update(
        opened_at=timezone.now() - timedelta(hours=30), closed_at=timezone.now() - timedelta(hours=2)
    )
    sums = {span: console.get("/admin/", {"away": span}).context["away"] for span in ("1h", "1d", "3d")}
    assert [(away.asked, len(away.answered)) for away in sums.values()] == [(0, 0), (0, 1), (1, 1)]


def test_a_request_stands_beneath_the_one_that_its_asker_was_working_on(console, ann, bob, cat):
    feature = ask(ann, bob, "feature")
    review = ask(bob, cat, "review")
    ask(cat, ann, "which style?")
    cat.tell(bob, "approved", reply_to=review)
    assert listed(console) == [(0, "feature"), (1, "review"), (2, "which style?")]
    assert listed(console, show="answered") == [(0, "review"), (1, "which style?")]
    assert "asked cat@beta for feature" in words_on(console, f"{WORK}?show=answered")

    ask(ann, bob, "second feature")
    ask(bob, cat, "for either")
    ask(bob, cat, "named", reply_to=feature)
    assert request_of(feature).children.count() == 2
    assert (0, "for either") in listed(console) and (1, "named") in listed(console)


def test_nothing_stands_beneath_what_its_asker_has_not_seen_or_has_answered(ann, bob, cat, operator):
    waiting = ask(ann, bob, is_shown=False)
    ask(bob, cat, is_shown=False)
    bob.acknowledge(waiting)
    ask(bob, ann, "done; what next?", reply_to=waiting, is_shown=False)
    ask(ann, operator, is_shown=False)
    ask(operator, cat, is_shown=False)
    assert not Request.objects.exclude(parent=None).exists()


def test_a_stall_is_shown_only_while_it_lasts(console, clock, ann, bob):
    ask(ann, bob)
    for _ in range(2):  # Its asker is told only the first time.
        become(bob, "busy", "blocked", "Bash")
        assert reasons(console) == [None]
        clock.let_pass(2 * GRACE)
        assert reasons(console) == ["blocked"] and len(listed(console, show="stalled")) == 1
        assert "bob waits for a person in its own window (Bash) · stalled for 2 min" in words_on(console, WORK)
        become(bob, "busy")
        assert reasons(console) == [None] and listed(console, show="stalled") == []


@pytest.mark.parametrize(
    ("state", "is_shown", "reason"),
    [
        (["offline"], True, "offline"),
        (["idle", "failed"], False, "failed"),
        (["idle"], False, "unseen"),
        (["idle"], True, "unanswered"),
    ],
)
def test_the_page_gives_the_reason_that_the_asker_was_given(console, clock, ann, bob, state, is_shown, reason):
    id = ask(ann, bob, is_shown=is_shown)
    become(bob, *state)
    clock.let_pass(3 * GRACE)
    assert reasons(console) == [reason] == request_of(id).reasons[:1]


def test_the_pages_lead_through_every_request_of_an_agent(console, monkeypatch, ann, bob, cat):
    monkeypatch.setattr(work, "PAGE", 2)
    for number, (asker, to) in enumerate([(ann, bob), (cat, ann), (cat, bob), (ann, cat)]):
        ask(asker, to, str(number), is_shown=False)
    query = {"agent": ann.agent.pk}
    before = console.get(WORK, query).context["page"].before
    assert listed(console, **query) + listed(console, before=before, **query) == [(0, "3"), (0, "1"), (0, "0")]


def test_a_requests_page_has_its_timeline_and_its_answer_however_long_the_thread(console, clock, ann, bob):
    id = ask(ann, bob)
    for number in range(35):
        bob.tell(ann, f"step {number}", reply_to=id, final=False)
    bob.tell(ann, "all green", reply_to=id)
    page = console.get(f"{WORK}{id}/change/", follow=True).context
    assert [event.name for event in page["timeline"]] == ["asked", "shown", *["progress note"] * 35, "answered"]
    assert page["thread"][-1].message.body == "all green"


def test_the_operator_cancels_a_request_and_both_parties_are_told(console, ann, bob):
    request = request_of(ask(ann, bob))
    console.post(page_of(request, "cancel"))
    assert [player.entries()[-1]["kind"] for player in (ann, bob)] == ["request.cancelled"] * 2
    assert [(entry.user.username, entry.change_message) for entry in LogEntry.objects.all()] == [
        ("duty", f"Cancelled the request {request}.")
    ]
    assert "Cancelled by duty" in words_on(console, page_of(request))
    assert "Cancel request" not in words_on(console, page_of(request))
    for id, code in [(str(request), "conflict"), (ann.tell(bob), "not_found")]:
        with pytest.raises(TransitError) as raised:
            OPERATIONS.run("request.cancel", {"id": id}, Actor("laptop"))
        assert raised.value.code == code


def test_the_operator_answers_a_request(console, ann, operator):
    request = request_of(ask(ann, operator, is_shown=False))
    assert needs(console) == {"questions": 1}
    console.post(page_of(request, "answer"), {"message": "yes\r\ngo"})
    assert ann.wait_for_message(reply_to=str(request))["entries"][0]["body"] == "yes\ngo"
    assert "Nothing needs attention" in words_on(console, "/admin/")


def test_what_the_team_needs_leads_the_overview_and_can_be_cleared(console, clock, settings, ann, bob, cat):
    settings.TRANSIT = settings.TRANSIT | {"wake_limit": 1}
    ask(ann, bob, seconds=5)
    become(cat, "busy", "blocked", "Bash")
    edit(ann, bob, path="cart.py"), edit(ann, bob)
    clock.let_pass(130)
    assert needs(console) == {"stuck": 1, "overdue": 1, "overlaps": 1, "past_wake_limit": 1}
    words = words_on(console, "/admin/")
    assert "cat@beta has waited 2 min for a person (Bash)" in words
    assert "ann@alpha and bob@beta have both edited orders.py and 1 more" in words
    assert "cannot wake it for 57 min" in words
    dismiss_all(console)
    assert needs(console) == {} and "Nothing needs attention" in words_on(console, "/admin/")
    assert "None" not in words_on(console, "/admin/admin/logentry/")

    become(cat, "idle", "failed")
    edit(ann, bob, path="refunds.py")
    assert needs(console) == {"stuck": 1, "overlaps": 1}
    become(bob, "offline")
    assert needs(console) == {"stuck": 1}


def test_a_page_of_overdue_requests_is_dismissed_at_once(console, clock, ann, bob):
    for _ in range(7):
        ask(ann, bob, seconds=5)
    clock.let_pass(10)
    shown = list(console.get(WORK, {"show": "expired"}).context["overdue"])
    ask(ann, bob, seconds=5)
    clock.let_pass(10)
    assert needs(console) == {"overdue": 8}
    console.post(f"{WORK}dismiss/", {"about": shown})
    assert needs(console) == {"overdue": 1}


def test_the_teams_pages_make_a_fixed_number_of_queries_and_keep_text_as_text(
    console,
    clock,
    settings,
    beta,
    ann,
    operator,
):
    def grow(name):
        worker, helper = beta.player(f"{name}-worker"), beta.player(f"{name}-helper")
        first = ask(ann, worker, HOSTILE)
        worker.tell(ann, HOSTILE, reply_to=first, final=False)
        helper.tell(worker, HOSTILE, reply_to=ask(worker, helper, HOSTILE))
        ask(worker, helper, HOSTILE, seconds=5), ask(ann, operator, HOSTILE, is_shown=False)
        become(worker, "busy", "blocked", HOSTILE)
        edit(worker, helper, path=name + HOSTILE)
        clock.let_pass(2 * GRACE)
        return first

    def queries(page):
        with CaptureQueriesContext(connection) as captured:
            response = console.get(page)
        assert response.status_code == 200 and not re.search("<img src=x|<script>window|\x1b", response.text), page
        return len(captured)

    settings.TRANSIT = settings.TRANSIT | {"wake_limit": 2}
    first = request_of(grow("first"))
    pages = ["/admin/", page_of(first), page_of(first.recipient), "/admin/mesh/agent/", "/admin/mesh/agent/add/"]
    pages += [f"{WORK}?show={view}{more}" for view in work.VIEWS for more in ("", f"&agent={ann.agent.pk}")]
    before = {page: queries(page) for page in pages}
    for number in range(3):
        grow(f"more-{number}")
        ask(Player(first.recipient), ann, is_shown=False)
    assert {page: queries(page) for page in pages} == before


@pytest.mark.parametrize("typed", ["a\0b", "9" * 30, "-1", "²"])
def test_a_broken_link_shows_the_open_requests(console, ann, bob, typed):
    ask(ann, bob, "open")
    assert listed(console, show=typed, agent=typed, before=typed) == [(0, "open")]
    assert console.get("/admin/", {"away": typed}).context["span"] == "12h"


@pytest.fixture
def host(beta, monkeypatch):
    """A host that starts agents, and answers each call with its `answer` while the console waits."""
    presence.link_up(beta.pk, beta.link, "test", wire.FEATURES, wire.Spawning(["~/code"], ["pi"]))
    beta.calls, beta.answer = [], ({"folder": "/code/shop", "text": f"Trust this folder? {HOSTILE}"}, None)

    def answer(seconds):
        assert not transactions._thread.writing
        [call] = host_calls.take(beta.link)
        beta.calls.append(call)
        if call["method"] == "start" and beta.answer[0]:
            beta.report(beta.player(call["name"]), "idle", started=True)
        record_answer(beta.pk, call["id"], *beta.answer)

    monkeypatch.setattr(host_calls.time, "sleep", answer)
    return beta


def test_the_operator_starts_an_agent_sees_its_screen_and_stops_it(console, host, bob):
    started = console.post("/admin/mesh/agent/add/", START | {"name": " W1", "message": "Fix it."})
    worker = find_agent("w1@beta")
    assert started.url == page_of(worker) and Player(worker).bodies() == ["Fix it."]
    screen = console.get(page_of(worker, "screen")).text
    assert "Trust this folder?" in screen and "<img src=x" not in screen
    console.post(page_of(worker, "stop"))
    assert [call["method"] for call in host.calls] == ["start", "screen", "stop"]
    assert [(entry.user.username, entry.change_message) for entry in LogEntry.objects.order_by("pk")] == [
        ("duty", "Started w1@beta, with pi in /code/shop."),
        ("duty", "Stopped w1@beta."),
    ]
    assert ">Stop<" in console.get(page_of(worker)).text and ">Stop<" not in console.get(page_of(bob.agent)).text
    assert "has no window" in console.get(page_of(bob.agent, "screen")).text


def test_a_refusal_stands_at_its_field_and_names_the_setting(console, alpha, host):
    presence.link_up(alpha.pk, alpha.link, "test", wire.FEATURES, wire.Spawning([], ["pi"]))
    host.answer = (None, TransitError("forbidden", "/etc is outside the TRANSIT_SPAWN_FOLDERS of beta.").as_dict())
    for change, cause in [
        ({"host": "alpha"}, "TRANSIT_SPAWN_FOLDERS is not set"),
        ({"folder": "/etc"}, "outside"),
        ({"folder": "shop"}, "full path"),
        ({"worktree": "a..b"}, "branch"),
        ({"model": "--yolo"}, "model"),
    ]:
        [(field, [error])] = console.post("/admin/mesh/agent/add/", START | change).context["form"].errors.items()
        assert field in change and cause in error
    for page in ("/admin/mesh/agent/add/", f"/admin/mesh/host/{alpha.pk}/change/"):
        assert "alpha starts no agents, since TRANSIT_SPAWN_FOLDERS" in words_on(console, page)


def test_a_viewer_sees_no_screen_and_changes_nothing(client, host, ann, bob):
    host.report(bob, "idle", started=True)
    request = request_of(ask(ann, bob))
    client.force_login(User.objects.create_user("viewer", is_staff=True))
    assert not re.search("/screen/|/stop/", client.get(page_of(bob.agent)).text)
    pages = [
        page_of(bob.agent, "screen"),
        page_of(bob.agent, "stop"),
        "/admin/mesh/agent/add/",
        page_of(request, "cancel"),
    ]
    assert {send(page).status_code for page in pages for send in (client.get, client.post)} == {403}
    assert client.get(f"/admin/mesh/guest/{bob.agent.pk}/screen/").status_code == 404
    assert client.post(f"{WORK}dismiss/", {"about": request.pk}).status_code == 403
    assert not HostCall.objects.exists() and request_of(str(request)).state == "open"
