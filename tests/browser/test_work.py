"""The team's pages in a real browser: the overview, Work, a request, and started agents."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_console import visit
from tests.spawning.conftest import make_shop  # noqa: F401
from tests.support.basics import unique

WORK = "/admin/mesh/request/"


@pytest.fixture
def cat(mesh):
    return mesh.beta.bare_agent()


def ask(asker, recipient, words, seconds=3600):
    id = asker.send_message(to=recipient.address, message=words, expect_reply_seconds=seconds)["id"]
    assert recipient.receive().id == id
    return id


def line(page, words):
    return page.locator(".t-work > li").filter(has=page.locator(".t-work-words > a", has_text=words))


def tab_to(page, target):
    for _ in range(200):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"The Tab key never reaches {target}.")


def test_work_follows_a_request_from_asking_to_its_answer(page, ann, bob, cat):
    job, part = unique("ship"), unique("review")
    visit(page, WORK)
    asked = ask(ann, bob, job)
    expect(line(page, job)).to_contain_text(f"{ann.address} asked {bob.address}")
    expect(line(page, job)).not_to_contain_text("not shown yet")

    ask(bob, cat, part)
    expect(line(page, job).locator("xpath=following-sibling::li[1]")).to_contain_text(part)
    expect(line(page, part)).to_have_class("t-beneath")
    bob.send_message(to=ann.address, message="under way", reply_to=asked, final=False)
    expect(line(page, job)).to_contain_text("last progress note")

    bob.send_message(to=ann.address, message="it is out", reply_to=asked)
    expect(line(page, job)).to_have_count(0)
    assert page.evaluate("window.stayed")
    page.get_by_role("link", name="Answered").click()
    expect(line(page, job)).to_contain_text("it is out")


def test_a_request_is_cancelled_by_keyboard_alone(page, ann, bob):
    job = unique("rewrite")
    asked = ask(ann, bob, job)
    visit(page, WORK)
    expect(line(page, job)).not_to_contain_text("not shown yet")
    for role, name in [("link", job), ("link", "Cancel request"), ("button", "Cancel request")]:
        tab_to(page, page.get_by_role(role, name=name))
        with page.expect_navigation():
            page.keyboard.press("Enter")
    expect(page.locator(".t-timeline")).to_contain_text("Cancelled by operator")
    told = bob.receive()
    assert (told.attrs["kind"], told.attrs["reply_to"]) == ("request.cancelled", asked)


def test_the_overview_leads_to_a_blocked_agent_and_clears_when_it_goes_on(page, bob):
    visit(page, "/admin/")
    bob.tell(t="status", status="busy", attention="blocked", detail="Bash")
    need = page.locator(".t-needs > li").filter(has_text=bob.address)
    expect(need).to_contain_text("for a person (Bash)")
    need.get_by_role("link", name=bob.address).click()
    expect(page.locator("#content")).to_contain_text("Only its own window can answer")
    bob.tell(t="status", status="idle")
    expect(page.locator("#content")).not_to_contain_text("Only its own window can answer")
    visit(page, "/admin/")
    expect(need).to_have_count(0)


def test_an_overdue_request_is_dismissed_and_a_question_answered_from_the_overview(page, ann, bob):
    late, question = unique("late"), unique("question")
    visit(page, "/admin/")
    ask(bob, ann, late, seconds=1)
    overdue = page.locator(".t-needs > li").filter(has_text=late)
    overdue.get_by_role("button", name="Dismiss").click()
    expect(overdue).to_have_count(0)

    asked = ann.send_message(to="operator@transit", message=question, expect_reply_seconds=3600)["id"]
    page.locator(".t-needs > li").filter(has_text=question).get_by_role("link", name="Answer").click()
    page.get_by_label("Your answer").fill("go ahead")
    page.get_by_role("button", name="Answer").click()
    expect(page.locator("#content")).to_contain_text("The answer came after")
    assert ann.message_status(id=asked)["request"]["state"] == "answered"
    visit(page, "/admin/")
    expect(page.locator(".t-away")).to_contain_text(question)
    expect(page.locator(".t-needs")).not_to_contain_text(question)


def test_the_operator_starts_an_agent_watches_its_screen_and_stops_it(page, mesh, ann, make_shop):  # noqa: F811
    shop = make_shop(mesh, ann.address)
    page.goto("/admin/mesh/agent/")
    page.get_by_role("link", name="Start agent").click()
    page.get_by_label("Host").select_option(shop.node.name)
    page.get_by_label("Name", exact=True).fill("worker")
    page.get_by_label("Folder").fill(str(shop.home))
    page.get_by_role("button", name="Start agent").click()
    expect(page.locator("#content")).to_contain_text("TRANSIT_SPAWN_FOLDERS")
    expect(page.get_by_label("Name", exact=True)).to_have_value("worker")

    page.get_by_label("Folder").fill(str(shop.repo))
    expect(page.get_by_label("Harness")).to_have_value("pi")  # It is the one that this host has.
    page.get_by_label("Harness").select_option("claude")
    page.get_by_role("button", name="Start agent").click()
    expect(page.locator(".t-field", has=page.get_by_label("Harness"))).to_contain_text("finds no claude")

    page.get_by_label("Harness").select_option("pi")
    page.get_by_role("button", name="Start agent").click()
    page.get_by_role("link", name="Screen").click()
    [window] = shop.windows()
    shop.tmux("send-keys", "-t", window, "-l", "typed <b>there</b>")
    expect(page.get_by_role("region", name="Screen")).to_contain_text("typed <b>there</b>")

    page.get_by_role("link", name="Back").click()
    page.get_by_role("link", name="Stop").click()
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text(f"Stopped worker@{shop.node.name}")).to_be_visible()
    assert shop.windows() == []


def test_the_teams_pages_fit_a_phone(page, ann, bob):
    asked = ask(ann, bob, "unbroken" * 30)
    bob.tell(t="status", status="busy", attention="blocked", detail="x" * 200)
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("/admin/", WORK, f"{WORK}{asked}/change/", page_of(page, bob), "/admin/mesh/agent/add/"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    bob.tell(t="status", status="idle")


def page_of(page, agent):
    page.goto(f"/admin/mesh/agent/?q={agent.address}")
    return page.get_by_role("link", name=agent.address).get_attribute("href")
