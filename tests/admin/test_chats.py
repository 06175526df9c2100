"""What a chat shows, and what the operator can send from it."""

import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from mesh.ledger.agents.lookup import find_room
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.messaging import rooms
from mesh.ledger.messaging.attachments import access
from mesh.ledger.messaging.loop_guard import chat_pk
from mesh.ledger.operator import conversations, statistics
from mesh.models import Attachment, Message, Request
from tests.admin.scene import delivery_of, page_of
from tests.support.guest_cast import attach, store

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'
FILES = "/admin/mesh/chat/files/"


def chat(first, second=None, action="change"):
    key = f"room-{find_room(first).pk}" if isinstance(first, str) else chat_pk(first.agent, second.agent)
    return f"/admin/mesh/chat/{key}/{action}/"


def shown(console, url, **query):
    return [said.message.uid for said in console.get(url, query or None).context["history"].said]


def write(console, url, to, message="hello", **fields):
    """Sends as the composer does, and gives the problem, if there is one."""
    fields |= {"to": to, "message": message}
    return console.post(url, fields, headers={"Accept": "application/json"}).json().get("problem")


def newest():
    return Message.objects.exclude(sender=None).latest("pk")


def unread(operator):
    return [entry["id"] for entry in operator.read_inbox()["entries"]]


@pytest.fixture
def ops(ann, bob):
    ann.create_room(name="ops", members=[bob.address])
    return "ops"


def test_answers_to_the_operators_post_are_where_the_post_is_and_in_no_pair(console, operator, ann, bob, ops):
    between_them = ann.tell(bob)
    post = operator.tell("#ops", "status?")
    answer = ann.tell(operator, "green", reply_to=post)
    assert not write(console, chat(ops, action="write"), "#ops", "since when?", reply_to=answer)
    follow_up = newest()
    last = ann.tell(operator, "since noon", reply_to=follow_up.uid)
    other_matter = ann.tell(operator, "may I rest?")

    assert follow_up.to_address == ann.address and "since when?" not in bob.bodies()
    assert shown(console, chat(ops)) == [post, answer, follow_up.uid, last]
    assert console.get(chat(ops)).text.count("to the operator alone") == 2
    assert shown(console, chat(ann, bob)) == [between_them]
    assert shown(console, chat(operator, ann)) == [answer, follow_up.uid, last, other_matter]


def test_an_outsider_gets_into_no_pairs_chat_by_naming_its_message(console, operator, ann, bob, cat):
    theirs = ann.tell(bob)
    cat.tell(operator, reply_to=theirs)
    assert shown(console, chat(ann, bob)) == [theirs]


def test_what_the_operator_says_in_one_pair_is_in_no_other(console, operator, ann, bob, cat):
    ann.tell(bob)
    elsewhere = ann.tell(cat)
    write(console, chat(ann, bob, "write"), ann.address)
    answer = ann.tell(operator, "without reply_to")
    ann.tell(operator, "another matter")
    assert shown(console, chat(ann, bob))[-1] == answer
    assert shown(console, chat(ann, cat)) == [elsewhere]


def test_writing_marks_only_what_was_shown(console, operator, ann, bob):
    earlier = ann.tell(operator)
    theirs = ann.tell(bob)
    seen = ann.tell(operator, reply_to=theirs)
    assert console.get(chat(ann, bob)).context["history"].unread == [seen]
    meanwhile = bob.tell(operator, reply_to=theirs)
    write(console, chat(ann, bob, "write"), ann.address, shown=f"{seen} {earlier}")
    assert unread(operator) == [earlier, meanwhile]


def test_mark_as_read_leaves_the_other_pages_and_leads_to_them(console, operator, ann):
    sent = [ann.tell(operator, f"note {number}") for number in range(conversations.PAGE + 2)]
    page = console.get(chat(operator, ann)).text
    assert f'href="?at={sent[0]}">2 unread on other pages' in page
    console.post(chat(operator, ann, "read"), {"shown": re.search('name="shown" value="([^"]*)"', page)[1]})
    assert unread(operator) == sent[:2]


def test_a_notice_is_beside_the_message_that_it_is_about_and_is_marked_there(console, operator, ann, bob):
    ann.tell(bob)
    write(console, chat(ann, bob, "write"), bob.address)
    bob.refuse(newest().uid, "refused", retryable=False)
    [notice] = unread(operator)
    assert notice in shown(console, chat(operator, bob)) and notice in shown(console, chat(ann, bob))
    assert console.get("/admin/mesh/chat/").text.count(">unread<") == 2
    console.post(chat(ann, bob, "read"), {"shown": notice})
    assert unread(operator) == []


def test_whatever_else_reaches_the_operator_is_among_the_notices(console, operator):
    filing = Filing()
    filing.file_notice(Message.Kind.UNDELIVERABLE, operator.agent, "lost", reply_to="tx_000000000000")
    filing.file(Message(uid="dlv_000000000001", kind="channel", from_address="ci", body="red"), operator.agent)
    filing.save()
    ids = unread(operator)
    assert shown(console, "/admin/mesh/chat/notices/change/") == ids
    assert "Notices" in console.get("/admin/mesh/chat/?show=yours").text
    console.post("/admin/mesh/chat/notices/read/", {"shown": " ".join(ids)})
    assert unread(operator) == []


def test_a_request_is_sent_and_shown_with_its_progress_and_its_answer(console, operator, ann):
    console.post("/admin/mesh/chat/add/", {"to": "ann", "message": "ship it", "kind": "request", "deadline": "600"})
    asked = Request.objects.get().message
    assert asked.reply_by - asked.created_at == timedelta(minutes=10)
    ann.tell(operator, "half way", reply_to=asked.uid, final=False)
    page = console.get(chat(operator, ann)).text
    assert ">open<" in page and ">progress note<" in page
    answer = ann.tell(operator, "shipped", reply_to=asked.uid)
    page = console.get(chat(operator, ann)).text
    assert ">answered<" in page and f'?at={answer}">See the answer' in page


def test_the_operator_answers_a_request_after_a_progress_note(console, operator, ann):
    asked = ann.tell(operator, "may I?", expect_reply_seconds=60)
    for kind, state in (("progress", "open"), ("message", "answered")):
        assert not write(console, chat(operator, ann, "write"), ann.address, kind, reply_to=asked, kind=kind)
        assert ann.message_status(id=asked)["request"]["state"] == state


def test_a_quiet_post_wakes_nobody_and_a_room_takes_no_request(console, ann, ops):
    assert not write(console, chat(ops, action="write"), "#ops", kind="quiet")
    assert not newest().deliveries.filter(wake=True) and ">quiet<" in console.get(chat(ops)).text
    assert write(console, chat(ops, action="write"), "#ops", kind="request")
    page = console.post("/admin/mesh/chat/add/", {"to": "#ops", "message": "hi", "kind": "request"})
    assert list(page.context["form"].errors) == ["kind"] and not Request.objects.exists()


@pytest.mark.parametrize("fields", [{"reply_to": "tx_000000000000"}, {"attachments": "att_x"}, {"attachments": "\0"}])
def test_a_draft_that_names_what_is_not_there_is_refused(console, operator, ann, fields):
    assert write(console, chat(operator, ann, "write"), ann.address, **fields)
    assert console.post("/admin/mesh/chat/add/", {"to": "nobody", "message": "hi"} | fields).status_code == 200
    assert ann.bodies() == []


def test_a_file_goes_to_both_of_a_pair_and_stays_once_it_is_sent(console, ann, bob):
    ann.tell(bob)
    uid = console.post(FILES, {"filename": "plan.txt", "size": 7}).json()["id"]
    both = f"{ann.address} {bob.address}"
    assert "no bytes yet" in write(console, chat(ann, bob, "write"), both, attachments=uid)
    store(uid, b"content")
    assert not write(console, chat(ann, bob, "write"), both, "", attachments=uid)
    console.post(f"{FILES}{uid}/discard/")
    assert [each.download_attachment(attachment_id=uid)["filename"] for each in (ann, bob)] == ["plan.txt"] * 2


@pytest.mark.parametrize(
    ("limit", "problem"), [("attachment_bytes", "the limit is 10"), ("attachment_quota_bytes", "does not fit")]
)
def test_a_file_past_a_limit_is_refused_before_its_bytes(console, settings, limit, problem):
    settings.TRANSIT = settings.TRANSIT | {limit: 10}
    assert problem in console.post(FILES, {"filename": "a", "size": 11}).json()["problem"]
    taken_off = console.post(FILES, {"filename": "a", "size": 10}).json()["id"]
    console.post(f"{FILES}{taken_off}/discard/")
    assert console.post(FILES, {"filename": "a", "size": 10}).json()["url"].startswith("/api/uploads/")


@pytest.mark.parametrize(
    ("content", "filename", "media_type"),
    [
        (PNG, "data.bin", "image/png"),
        (b"\xff\xd8\xff\xe0<html>", "page.html", "image/jpeg"),
        (b"GIF89a", "a.gif", "image/gif"),
        (b"RIFF\n\0\0\0WEBP", "a.webp", "image/webp"),
        (SVG, "drawing.svg", None),
        (b"<html><script>alert(1)</script>", "photo.png", None),
        (b"", "empty.png", None),
    ],
)
def test_a_picture_is_judged_by_its_content(console, ann, bob, content, filename, media_type):
    uid = attach(ann, content, filename=filename, content_type="image/png")
    ann.tell(bob, attachments=[uid])
    page, picture = console.get(chat(ann, bob)).text, console.get(f"{FILES}{uid}/picture/")
    assert f">{filename}<" in page and (f'<img src="{FILES}{uid}/picture/"' in page) == bool(media_type)
    assert console.get(f"{FILES}{uid}/").url.startswith("/api/downloads/")
    if media_type:
        assert (picture["Content-Type"], picture.content) == (media_type, content)
        assert picture["Content-Security-Policy"].startswith("sandbox;")
        assert picture["X-Content-Type-Options"] == "nosniff"
    else:
        assert picture.status_code == 404


def test_an_erased_picture_keeps_only_its_name(console, ann, bob):
    uid = attach(ann, PNG, filename="plot.png")
    ann.tell(bob, attachments=[uid])
    assert "<img" in console.get(chat(ann, bob)).text
    Attachment.objects.update(erased_at=newest().created_at)
    page = console.get(chat(ann, bob)).text
    assert "plot.png" in page and ", erased" in page and uid not in page
    assert [console.get(f"{FILES}{uid}/{view}").status_code for view in ("", "picture/")] == [404, 404]


def test_a_viewer_sees_files_and_adds_none_and_a_stranger_sees_none(client, django_user_model, ann, bob):
    uid = attach(ann, PNG)
    ann.tell(bob, attachments=[uid])
    assert all(client.get(f"{FILES}{uid}/{view}").url.startswith("/admin/login/") for view in ("", "picture/"))
    client.force_login(django_user_model.objects.create_user("audit", is_staff=True))
    assert client.get(f"{FILES}{uid}/picture/").content == PNG
    assert not re.search('data-answer|id="composer"', client.get(chat(ann, bob)).text)
    draft = access.declare_from_browser("a", 1)
    assert [client.post(url).status_code for url in (FILES, f"{FILES}{draft}/discard/")] == [403, 403]


def test_open_conversation_goes_to_an_old_message_and_pages_on_from_there(console, operator, ann, ops):
    post = operator.tell("#ops")
    sent = [post, *(ann.tell(operator if number % 3 else "#ops", "x" * 300, reply_to=post) for number in range(100))]
    link = re.search(r'href="([^"]+)">Open conversation', console.get(page_of(delivery_of(sent[15]))).text)[1]
    assert link == f"{chat(ops)}?at={sent[15]}"
    history = console.get(link).context["history"]
    earlier, later = shown(console, chat(ops), before=history.before), shown(console, chat(ops), after=history.after)
    assert earlier + shown(console, link) + later == sent and sent[15] in shown(console, link)
    assert shown(console, chat(ops), since=history.said[0].message.pk) == sent[len(earlier) :]
    for name in ("at", "after", "since"):
        assert shown(console, chat(ops), **{name: "a\0²"}) == sent[-conversations.PAGE :]


def fill(operator, ann, bob, rounds):
    for _ in range(rounds):
        asked = ann.tell(bob, expect_reply_seconds=60, attachments=[attach(ann, PNG)])
        bob.tell(ann, "x" * 300, reply_to=asked)
        operator.tell(bob, reply_to=bob.tell(operator, reply_to=asked))


def test_a_chat_makes_as_many_queries_however_much_it_shows(console, operator, ann, bob):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            for url in (chat(ann, bob), chat(operator, bob), "/admin/mesh/chat/"):
                console.get(url)
        return len(captured)

    fill(operator, ann, bob, 1)
    before = queries()
    fill(operator, ann, bob, 5)
    assert queries() == before


def test_a_live_page_hears_of_the_changes_that_announce_nothing(ann, bob):
    asked = ann.tell(bob, expect_reply_seconds=60)
    for change in (
        lambda: ann.create_room(name="ops"),
        lambda: bob.join_room(room="ops"),
        lambda: bob.join_room(room="ops", notify="none"),
        lambda: rooms.remove_member("ops", bob.address),
        lambda: ann.cancel_message(id=asked),
    ):
        before = statistics.pulse()
        change()
        assert statistics.pulse() != before
