"""The console's forms, as people really use them."""

import re

from playwright.sync_api import expect

from tests.support.agents import Guest
from tests.support.basics import unique


def field(page, label):
    return page.locator(".t-field", has=page.get_by_label(label, exact=True))


def open_row(page, listing, name):
    page.goto(f"/admin/mesh/{listing}/?q={name}")
    page.get_by_role("link", name=name).click()


def test_a_double_click_adds_one_guest_and_shows_its_token(page, mesh):
    page.goto("/admin/mesh/guest/add/")
    page.get_by_label("Name").fill(name := unique("guest"))
    page.get_by_role("button", name="Add guest").dblclick()
    token = page.locator("pre", has_text=re.compile("^trg_")).inner_text()
    assert Guest(mesh.url, f"{name}@guest", token).whoami()["address"] == f"{name}@guest"


def test_a_new_user_is_a_viewer_needs_a_real_password_and_is_added_once(page):
    page.goto("/admin/mesh/user/add/")
    expect(page.get_by_label("Role")).to_have_value("viewer")
    page.get_by_label("Username").fill(name := unique("night-watchman"))
    page.get_by_label("Password").fill(name)
    page.get_by_role("button", name="Add user").click()
    expect(field(page, "Password")).to_contain_text("similar")
    page.get_by_label("Password").fill("a long way round the houses")
    page.get_by_role("button", name="Add user").dblclick()
    expect(page.get_by_text(f"Added the viewer {name}").first).to_be_visible()
    page.goto("/admin/admin/logentry/")
    expect(page.get_by_text(f"Added the viewer {name}")).to_have_count(1)


def test_a_wrong_target_stands_at_its_field_and_the_typed_secret_is_kept(page, mesh, ann):
    page.goto("/admin/mesh/integration/add/?kind=ingest")
    page.get_by_label("Name").fill(name := unique("ci"))
    page.get_by_label("Target").fill("nobody@alpha")
    page.get_by_label(re.compile("^secret")).fill("my own secret")
    page.get_by_role("button", name="Add ingest integration").click()
    expect(field(page, "Target")).to_contain_text("There is no agent")
    expect(page.get_by_label(re.compile("^secret"))).to_have_value("my own secret")
    page.get_by_label("Target").fill(ann.address)
    page.get_by_role("button", name="Add ingest integration").click()
    expect(page.locator("#content")).to_contain_text(ann.address)
    assert mesh.hub.cli("integration", "show", name)["target"] == ann.address


def test_a_form_left_open_does_not_undo_another_operators_change(page, mesh, ann):
    name = mesh.integration("ingest", ann.address)["name"]
    open_row(page, "integration", name)
    page.get_by_role("link", name="Change settings").click()
    page.get_by_label("instructions").fill("Mine.")
    mesh.hub.cli("integration", "set", name, "instructions=Theirs.")
    page.get_by_role("button", name="Change settings").click()
    expect(page.get_by_role("alert").filter(has_text="Theirs.")).to_be_visible()
    expect(page.get_by_label("instructions")).to_have_value("Mine.")
    assert mesh.hub.cli("integration", "show", name)["settings"]["instructions"] == "Theirs."

    page.get_by_role("button", name="Change settings").click()
    expect(page.get_by_role("link", name="Change settings")).to_be_visible()
    page.goto("/admin/admin/logentry/")
    expect(page.locator("#results tbody").first).to_contain_text("instructions")


def test_revoking_the_hubs_own_host_says_what_that_means(page):
    open_row(page, "host", "alpha")
    page.get_by_role("link", name="Revoke").click()
    expect(page.locator("#content")).to_contain_text("the hub's own machine")


def test_error_pages_are_the_consoles_own(browser, mesh):
    """The browser logs each of these answers as an error, which the usual page would fail on."""
    page = browser.new_page(base_url=mesh.url)
    page.goto("/admin/enter/used/")
    expect(page.locator("code", has_text="transit admin").first).to_be_visible()
    page.goto(mesh.hub.cli("admin")["url"])
    page.goto("/admin/mesh/host/999/change/")
    expect(page.get_by_role("heading", name="There is no such page")).to_be_visible()

    page.goto("/admin/mesh/room/add/")
    page.get_by_label("Name").fill("late")
    page.context.clear_cookies(name=re.compile("csrf"))
    page.get_by_role("button", name=re.compile("room")).click()
    expect(page.get_by_role("heading", name="That form is out of date")).to_be_visible()
    page.close()
