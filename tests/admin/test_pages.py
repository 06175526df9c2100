import html
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from mesh.ledger.membership import clones
from mesh.ledger.operator import deliveries
from mesh.models import Chat, Delivery, Message
from tests.admin.scene import HOSTILE, LISTS, delivery_of, every_page, page_of, stage


def test_an_empty_mesh_shows_the_next_step(console):
    assert all(console.get(page).status_code == 200 for page in every_page())
    assert "Next: add a host" in console.get("/admin/").text


def test_the_next_step_follows_the_set_up(console, alpha):
    assert "transit install" in console.get("/admin/").text
    ann = alpha.player("ann")
    assert "Write to ann@alpha" in console.get("/admin/").text
    ann.tell("operator@transit")
    assert "Next:" not in console.get("/admin/").text


def test_markup_and_escapes_stay_text_on_every_page(console, ann, bob):
    stage(ann, bob, HOSTILE)
    for page in every_page():
        response = console.get(page)
        assert response.status_code == 200, page
        assert not re.search("<img src=x|<script>window|\x1b|\u202e", response.text), page
        assert "script-src 'self'" in response["Content-Security-Policy"]
        assert not re.search(r'(src|href)="(https?:)?//', response.text), page


def test_no_page_opens_without_signing_in(client, ann, bob):
    stage(ann, bob, "hello")
    assert all(client.get(page).url.startswith("/admin/login/") for page in every_page())


def test_no_page_makes_more_queries_as_the_mesh_grows(console, beta, ann, bob):
    def queries(page):
        with CaptureQueriesContext(connection) as captured:
            console.get(page)
        return len(captured)

    stage(ann, bob, "hello")
    before = {page: queries(page) for page in every_page()}
    for number in range(3):
        stage(ann, beta.player(f"more-{number}"), "hello", f"more-{number}")
        bob.tell("#ops", reply_to=ann.tell(bob))
    assert {page: count for page in before if (count := queries(page)) > before[page]} == {}


def test_each_concern_links_to_as_many_rows_as_it_counts(console, ann, bob):
    stage(ann, bob, "hello")
    concerns = console.get("/admin/").context["concerns"]
    assert [concern["count"] for concern in concerns] == [1] * 7
    for concern in concerns:
        assert len(console.get(concern["url"]).context["cl"].result_list) == 1, concern


def test_a_host_with_two_daemons_is_a_concern_and_its_page_has_the_cure(console, beta):
    clones.note_answer(beta.link)
    clones.must_stand_back(beta.pk)
    [concern] = console.get("/admin/").context["concerns"]
    [host] = console.get(concern["url"]).context["cl"].result_list
    assert (concern["words"], host.name) == ("host with two daemons", "beta")
    assert "transit enroll --force" in console.get(page_of(host)).text


def test_a_delivery_shows_why_it_waits_its_attempts_its_envelope_and_its_thread(console, ann, bob):
    question = ann.tell(bob, "which port?")
    answer = bob.tell(ann, "8470 & <b>up</b>", reply_to=question)
    bob.tell(ann, "and the host?", reply_to=answer)
    ann.tell(bob, "unrelated")
    ann.refuse(answer, "draft_busy")
    page = console.get(page_of(delivery_of(answer)))
    assert "put it off" in page.text and "somebody was typing" in page.text
    assert [step["event"] for step in page.context["timeline"]] == ["committed", "hold"]
    assert html.unescape(re.search("<pre>(.*?)</pre>", page.text, re.S)[1]) == deliveries.last_envelope(
        delivery_of(answer)
    )
    assert [said.message.body for said in page.context["thread"]] == [
        "which port?",
        "8470 & <b>up</b>",
        "and the host?",
    ]


def test_answers_that_run_in_a_circle_are_one_thread(console, ann, bob):
    first = ann.tell(bob)
    Message.objects.filter(uid=first).update(reply_to=bob.tell(ann, reply_to=first))
    assert len(console.get(page_of(delivery_of(first))).context["thread"]) == 2


def test_a_chat_pages_back_through_everything(console, ann, bob):
    sent = [ann.tell(bob, f"note {number}") for number in range(60)]
    page = page_of(Chat.objects.get())
    latest = console.get(page).context["history"]
    earlier = console.get(page, {"before": latest.before}).context["history"]
    assert [said.message.uid for said in earlier.said + latest.said] == sent
    assert earlier.before is None


@pytest.mark.parametrize("typed", ['"', "NEAR(a b) OR *", "a\0b", "%_\\", "x " * 3000, "9" * 30, "-1", "²"])
def test_no_query_string_breaks_a_page(console, ann, bob, typed):
    ann.tell(bob)
    asked = [(f"/admin/mesh/{name}/", ("q", "show", "p", "o")) for name in ("agent", "chat")]
    asked += [("/admin/mesh/delivery/", ("q", "to", "state", "view", "before", "p", "o"))]
    asked += [("/admin/", ("period",)), (page_of(Chat.objects.get()), ("before",))]
    for page, names in asked:
        assert console.get(page, {names[0]: typed}).status_code == 200, page
        if names[1:]:
            assert console.get(page, dict.fromkeys(names, typed)).status_code in (200, 302, 400), page


def test_an_unknown_row_is_not_found(console):
    for name in LISTS:
        for key in ("999", "9" * 30, "pair-1-999", "x"):
            assert console.get(f"/admin/mesh/{name}/{key}/change/").status_code == 404


def test_a_list_cannot_be_filtered_by_a_secret_column(console, alpha):
    assert console.get("/admin/mesh/host/?token_hash__startswith=a").status_code == 400


def test_the_ledger_cannot_be_edited(console, ann, bob):
    delivery = delivery_of(ann.tell(bob))
    console.post(page_of(delivery), {"state": "handled"})
    console.post(page_of(delivery, "delete"), {"post": "yes"})
    console.post("/admin/mesh/delivery/", {"action": "delete_selected", "_selected_action": delivery.pk, "post": "yes"})
    assert Delivery.objects.get().state == "queued"


def test_a_page_offers_the_operations_that_apply(console, ann, bob):
    assert ">Add host</a>" in console.get("/admin/mesh/host/").text
    page = console.get(page_of(delivery_of(ann.tell(bob)))).text
    assert ">Cancel delivery</a>" in page and ">Requeue<" not in page


def test_an_agent_past_the_wake_limit_is_shown_on_the_overview_and_on_its_page(console, ann, bob, settings):
    settings.TRANSIT = settings.TRANSIT | {"wake_limit": 1}
    ann.tell(bob), ann.tell(bob)
    assert console.get("/admin/").context["needs"].past_wake_limit.rows == [bob.agent]
    assert list(console.get("/admin/mesh/agent/?show=past_wake_limit").context["cl"].result_list) == [bob.agent]
    assert "past the wake limit of 1" in console.get(page_of(bob.agent)).text
    assert "wake limit" not in console.get(page_of(ann.agent)).text
