"""Finding a message, and being told the truth about it."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_console import visit
from tests.support.basics import unique
from tests.support.http import Endpoint

SETTINGS = {"TRANSIT_LOOP_LIMIT": "4"}


def search(page, typed, tab=""):
    page.goto(f"/admin/mesh/delivery/{tab}")
    page.get_by_role("searchbox").first.fill(typed)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    return page.locator("#content")


def open_delivery(page, id):
    search(page, id).get_by_role("link", name=id).first.click()
    return page.locator("#detail")


@pytest.mark.parametrize(
    ("body", "typed"),
    [("请在周五之前部署新版本", "部署"), ("明日デプロイします", "デプロイ"), ("shipped 🚀 today", "🚀")],
    ids=["Chinese", "Japanese", "emoji"],
)
def test_a_word_is_found_in_any_script(page, ann, bob, body, typed):
    sent, other = (ann.send_message(to=bob.address, message=words)["id"] for words in (body, "something else"))
    expect(found := search(page, typed)).to_contain_text(sent)
    expect(found).not_to_contain_text(other)


def test_an_id_is_found_however_it_was_pasted_and_whatever_the_tab(page, ann, bob):
    sent = ann.send_message(to=bob.address, message=(words := unique("pasted")))["id"]
    for typed in (f"{sent}.", f"`{sent}`", f'id="{sent}"'):
        expect(search(page, typed, tab="?view=dead")).to_contain_text(words)


def test_a_post_to_nobody_and_a_reply_to_a_channel_are_found(page, mesh, ann):
    room = ann.create_room(name=unique("alone"))["room"]
    post = ann.send_message(to=room, message="is anybody listening")["id"]
    search(page, "anybody listening").get_by_role("link", name=post).click()
    expect(page.locator("#content")).to_contain_text("is anybody listening")

    site = Endpoint()
    delivery = mesh.source(ann.address, reply_url=site.url).deliver()
    conversation = ann.read_message(id=delivery)["conversation_id"]
    ann.chat_reply(delivery_id=delivery, conversation_id=conversation, message="the heron has landed")
    expect(search(page, "heron")).to_contain_text(delivery)
    site.shutdown()


def test_what_was_read_and_then_cancelled_is_not_called_undelivered(page, mesh, ann):
    delivery = mesh.source(ann.address).deliver()
    ann.read_message(id=delivery)
    mesh.hub.cli("delivery", "cancel", delivery)
    expect(open_delivery(page, delivery)).to_contain_text(f"{ann.address} has read it")
    page.get_by_role("button", name="Requeue").click()
    expect(page.locator(".t-timeline")).to_contain_text("Requeued")
    expect(page.locator(".t-timeline")).to_contain_text("Dead")


def test_a_direction_override_turns_no_text_around(page, ann, bob):
    sent = ann.send_message(to=bob.address, message="see report\u202efdp.exe")["id"]
    expect(search(page, sent)).to_contain_text("report\ufffdfdp.exe")
    assert "\u202e" not in open_delivery(page, sent).inner_text()


def test_a_suspected_loop_and_a_notice_for_the_operator_can_be_cleared(page, mesh):
    ann, bob = mesh.hub.bare_agent(), mesh.hub.bare_agent()
    for sender, recipient in [(ann, bob), (bob, ann)] * 2:
        sender.send_message(to=recipient.address, message="thanks")
    assert ann.refusal("send_message", to=bob.address, message="thanks") == "loop_suspected"
    mesh.hub.cli("send", ann.address, "Quick!", "--expect-reply", "1", "--as-operator")

    visit(page, "/admin/")
    page.get_by_role("link", name="1 suspected loop").click()
    page.get_by_role("link", name=ann.address).click()
    page.get_by_role("button", name="Dismiss").click()
    expect(page.get_by_text("The loop guard stopped")).to_have_count(0)

    visit(page, "/admin/")
    page.get_by_role("link", name="1 message for you").click()
    page.locator("#results tbody").get_by_role("link").first.click()
    page.get_by_role("button", name="Mark as read").click()
    expect(page.locator("#detail")).to_contain_text("It is marked as read")
    visit(page, "/admin/")
    expect(page.get_by_role("link", name="suspected loop").or_(page.get_by_role("link", name="for you"))).to_have_count(
        0
    )
