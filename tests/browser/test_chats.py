"""Chats and live pages, as somebody uses them while the mesh goes on."""

import hashlib
import io
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browser.test_console import visit
from tests.support.basics import unique, until

SETTINGS = {"TRANSIT_ATTACHMENT_BYTES": "3000000", "TRANSIT_LOOP_LIMIT": "1000", "TRANSIT_SEND_RATE": "1000"}
OPERATOR = "operator@transit"
PHONE = {"width": 375, "height": 640}


def open_chat(page, sent):
    """Goes to a message as the operator does, from its delivery."""
    page.goto(f"/admin/mesh/delivery/?q={sent}")
    page.goto(page.get_by_role("link", name=sent).first.evaluate("link => link.href"))
    visit(page, page.get_by_role("link", name="Open conversation").get_attribute("href"))


def tell(sender, to, message, **more):
    return sender.send_message(to=to, message=message, **more)["id"]


def top_of(locator):
    return pytest.approx(locator.bounding_box()["y"], abs=1.5)


def select_text_of(locator):
    locator.evaluate("element => getSelection().selectAllChildren(element)")


def file(name, content):
    return {"name": name, "mimeType": "image/png", "buffer": content}


def png():
    Image.new("RGB", (40, 30), "teal").save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def test_a_request_is_answered_and_another_is_sent_by_keyboard(page, ann):
    asked = tell(ann, OPERATOR, "may I deploy?", expect_reply_seconds=600)
    open_chat(page, asked)
    expect(page.locator(f"#{asked}")).to_be_focused()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#answering")).to_contain_text("may I deploy?")
    page.keyboard.type("yes\n")
    assert ann.receive().attrs["reply_to"] == asked
    expect(page.locator(f"#{asked} .t-request")).to_contain_text("answered")
    expect(page.locator("[data-unread]")).to_have_count(0)

    page.keyboard.type("tell me when it is up")
    for key in ("Tab", "Tab", "r", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    request = ann.receive()
    assert "reply_by" in request.attrs and "reply_to" not in request.attrs
    note = tell(ann, OPERATOR, "half way", reply_to=request.id, final=False)
    expect(page.locator(f"#{note}")).to_contain_text("progress note")
    expect(page.locator(f"#{request.id} .t-request")).to_contain_text("open")


def test_a_double_click_and_a_repeat_after_a_lost_answer_send_once(page, ann):
    open_chat(page, tell(ann, OPERATOR, "hello"))
    draft, send = page.get_by_role("textbox", name="Message"), page.get_by_role("button", name="Send")
    draft.fill("first")
    send.dblclick()
    expect(draft).to_have_value("")

    page.route("**/write/", lambda route: route.fetch() and route.fulfill(body="cut off"), times=1)
    draft.fill("second")
    send.click()
    expect(page.get_by_role("alert")).to_contain_text("did not confirm")
    expect(page.locator("#" + tell(ann, OPERATOR, "meanwhile"))).to_be_in_viewport()
    send.click()
    expect(draft).to_have_value("")

    draft.fill("second")
    page.get_by_label("Send as").select_option("quiet")
    page.locator("#composer").evaluate("form => [form.requestSubmit(), form.requestSubmit()]")
    expect(page.locator(".t-said").last).to_contain_text("quiet")
    assert ann.bodies(after=0) == ["first", "second", "second"]


def test_files_go_from_a_chat_and_only_pictures_are_shown(page, ann):
    open_chat(page, tell(ann, OPERATOR, "send me the plans"))
    picker = page.get_by_label("Attach files")
    picker.set_input_files([file("huge.bin", bytes(3_000_001))])
    expect(page.get_by_role("alert")).to_contain_text("the limit is 3,000,000")
    picker.set_input_files([file(f"{number}.txt", b"x") for number in range(11)])
    expect(page.get_by_role("alert")).to_contain_text("at most 10")

    large = bytes(3_000_000)
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" onload="window.hacked=1"/>'
    picker.set_input_files([file("plan.png", png()), file("drawing.png", svg), file("large.bin", large)])
    page.get_by_role("button", name="Send").click()
    ann.receive()
    [entry] = ann.read_inbox(after=0)["entries"]
    assert [each["filename"] for each in entry["files"]] == ["plan.png", "drawing.png", "large.bin"]
    described = ann.download_attachment(attachment_id=entry["files"][2]["attachment_id"])
    assert described["sha256"] == hashlib.sha256(large).hexdigest()

    expect(page.locator("#history img")).to_have_js_property("naturalWidth", 40)
    expect(page.get_by_role("link", name="large.bin")).to_contain_text("2.9 MB")
    with page.expect_download() as download:
        page.get_by_role("link", name="drawing.png").click()
    assert download.value.path().read_bytes() == svg
    expect(page.get_by_role("button", name="Remove file")).to_have_count(0)


def test_a_new_message_keeps_its_file_through_a_refusal(page, ann):
    page.goto("/admin/mesh/chat/add/")
    page.get_by_label("To", exact=True).fill("nobody@alpha")
    page.get_by_role("textbox", name="Message").fill("review this")
    page.get_by_label("Send as").select_option("request")
    page.get_by_label("Attach files").set_input_files([file("wrong.txt", b"no"), file("plan.txt", b"the plan")])
    page.get_by_role("button", name="Remove file").first.click()
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("alert")).to_contain_text("There is no agent")
    page.get_by_label("To", exact=True).fill(ann.address)
    page.get_by_role("button", name="Send").click()
    assert "reply_by" in ann.receive().attrs
    assert [each["filename"] for each in ann.read_inbox(after=0)["entries"][0]["files"]] == ["plan.txt"]


def test_an_answer_to_a_post_and_a_notice_show_in_the_room(page, ann):
    room = ann.create_room(name=unique("ops"))["room"]
    visit(page, f"/admin/mesh/room/?q={room[1:]}")
    page.get_by_role("link", name=room).click()
    visit(page, page.get_by_role("link", name="Open conversation").get_attribute("href"))
    page.get_by_role("textbox", name="Message").fill("status?")
    page.keyboard.press("Enter")
    answer = page.locator("#" + tell(ann, OPERATOR, "green", reply_to=ann.receive().id))
    expect(answer).to_contain_text("to the operator alone")

    ann.acks = False
    answer.get_by_role("button", name="Answer").click()
    page.keyboard.type("since when?\n")
    ann.tell(t="deliver_nak", id=ann.receive().id, code="refused", retryable=False)
    expect(page.locator(".t-notice")).to_contain_text("unread")
    page.get_by_role("button", name="Mark 1 as read").click()
    expect(page.locator(".t-notice")).to_contain_text("handled")


def test_a_chat_that_is_scrolled_back_stays_and_what_is_out_of_view_stays_unread(page, ann):
    sent = [tell(ann, OPERATOR, f"note {number}") for number in range(65)]
    open_chat(page, sent[2])
    expect(page.locator(f"#{sent[2]}")).to_be_in_viewport()
    page.get_by_role("link", name="Latest messages").click()
    expect(page.locator(f"#{sent[-1]}")).to_be_in_viewport()

    being_read = page.locator(f"#{sent[15]}")
    being_read.scroll_into_view_if_needed()
    top = top_of(being_read)
    sent += [tell(ann, OPERATOR, f"more {number}") for number in range(5)]
    expect(page.locator(f"#{sent[-1]}")).to_be_attached()
    assert being_read.bounding_box()["y"] == top
    expect(page.locator("#live-status")).to_have_text("live")

    page.get_by_role("button", name="New messages").click()
    expect(page.locator(f"#{sent[-1]}")).to_be_in_viewport()
    expect(page.locator(".t-said")).to_have_count(50)
    page.get_by_role("textbox", name="Message").fill("thanks")
    page.keyboard.press("Enter")
    expect(page.locator(f"#{sent[-1]}")).to_contain_text("handled")
    expect(page.locator(f"#{sent[40]}")).to_contain_text("unread")


def test_an_update_keeps_a_long_messages_scroll_a_selection_and_a_draft(page, ann, bob):
    long = tell(ann, bob.address, "\n".join(f"line {number}" for number in range(200)))
    open_chat(page, long)
    body = page.locator(f"#{long} .t-body")
    page.get_by_role("textbox", name="Message").fill("half a thought")
    body.evaluate("body => body.scrollTop = 500")
    select_text_of(body)
    top = top_of(body)
    expect(page.locator("#" + tell(bob, ann.address, "seen"))).to_be_attached()
    assert (body.evaluate("body => body.scrollTop"), body.bounding_box()["y"]) == (500, top)
    assert "line 199" in page.evaluate("getSelection().toString()")
    expect(page.get_by_role("textbox", name="Message")).to_have_value("half a thought")
    expect(page.locator("#live-status")).to_have_text("live")


def test_a_list_keeps_its_place_its_ticks_and_its_focus(page, ann, bob):
    sent = [tell(ann, bob.address, f"note {number}") for number in range(50)]
    visit(page, "/admin/mesh/delivery/")
    ticked, focused = page.get_by_label(f"Select {sent[0]}"), page.get_by_role("link", name=sent[5])
    ticked.check()
    page.keyboard.press("Shift+Tab")
    focused.focus()
    top = top_of(focused)
    newest = [tell(ann, bob.address, f"more {number}") for number in range(3)][-1]
    expect(page.get_by_role("link", name=newest)).to_be_attached()
    expect(ticked).to_be_checked()
    expect(focused).to_be_focused()
    assert focused.bounding_box()["y"] == top
    expect(page.locator("#live-status")).to_have_text("paused")

    ticked.uncheck()
    page.get_by_role("searchbox").first.focus()
    page.evaluate("scrollTo(0, 0)")
    expect(page.locator("#live-status")).to_have_text("live")
    expect(ticked).to_have_count(0)


def test_a_row_keeps_the_focus_while_the_rows_are_sorted_anew(page, ann, bob):
    tell(ann, bob.address, "first")
    tell(ann, OPERATOR, "second")
    visit(page, f"/admin/mesh/chat/?q={ann.address}")
    rows = page.locator("#results tbody")
    for name, to in ((OPERATOR, bob.address), (OPERATOR, OPERATOR)):
        link = rows.get_by_role("link", name=name)
        link.focus()
        tell(ann, to, words := unique("latest"))
        expect(rows.first).to_contain_text(words)
        expect(link).to_be_focused()
    expect(rows).to_have_count(2)


def test_a_patch_leaves_what_the_reader_has_opened_and_typed(page):
    page.goto("/admin/mesh/room/add/")
    patched = page.evaluate(
        """async () => {
          const { markupOf, patch } = await import("/static/console/patch.js");
          const region = (html) => Object.assign(document.createElement("div"), { innerHTML: html });
          const details = (text) => `<details><summary>Screen</summary><input name="q">${text}</details>`;
          const shown = document.body.appendChild(region(details("before")));
          const markup = markupOf(shown);
          shown.firstChild.open = true;
          shown.querySelector("input").value = "typed";
          patch(markup, region("<details><summary>New</summary></details>" + details("after")), () => false);
          return [shown.innerHTML, shown.querySelector("input").value];
        }"""
    )
    kept = '<details open=""><summary>Screen</summary><input name="q">after</details>'
    assert patched == [f"<details><summary>New</summary></details>{kept}", "typed"]


def test_a_page_says_live_only_while_it_is(page, ann, bob):
    sockets = []
    page.route_web_socket("**/admin/live", lambda socket: sockets.append(socket) or socket.connect_to_server())
    open_chat(page, tell(ann, bob.address, "first"))
    status, chat = page.locator("#live-status"), re.compile("/admin/mesh/chat/")
    page.route(chat, lambda route: route.fulfill(body="A proxy's own page"))
    missed = page.locator("#" + tell(bob, ann.address, "second"))
    expect(status).to_have_text("stale")
    page.unroute(chat)
    expect(status).to_have_text("live")
    assert missed.count() == 1

    held = []
    page.route(chat, lambda route: held.append(route))
    sockets[-1].close()
    until(lambda: status.inner_text() == "updating" and held, "the page to connect again")
    held[0].continue_()
    expect(status).to_have_text("live")


def test_a_phone_has_send_the_active_tab_the_menu_and_the_logs_names(page, ann):
    page.set_viewport_size(PHONE)
    page.goto(f"/admin/mesh/chat/add/?to={ann.address}")
    page.get_by_role("textbox", name="Message").fill("a line\n" * 100)
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_text("Sent tx_")).to_be_in_viewport()
    page.get_by_role("textbox", name="Message").fill(("a long draft " * 70 + "\n") * 100)
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("alert")).to_be_in_viewport()
    assert page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [375, 640]
    expect(page.get_by_role("button", name="Send")).to_be_in_viewport(ratio=1)

    page.goto("/admin/mesh/delivery/?view=unread")
    expect(page.get_by_role("link", name="For you")).to_be_in_viewport(ratio=0.99)
    menu = page.get_by_role("button", name="Menu").bounding_box()
    assert min(menu["width"], menu["height"]) >= 44
    page.goto("/admin/admin/logentry/")
    cells = page.locator("#results tbody").first.locator("[data-label]")
    labels = cells.evaluate_all("cells => cells.map((cell) => cell.dataset.label.toLowerCase())")
    assert labels == ["when", "user", "action", "subject"]
