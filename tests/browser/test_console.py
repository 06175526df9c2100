from playwright.sync_api import expect

from tests.support.mesh import Node

HOSTILE = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script><b x-init="window.hacked=1">hi</b>'


def visit(page, path):
    """Opens a page, and marks it so that a reload would show."""
    page.goto(path)
    expect(page.locator("#live-status")).to_have_text("live")
    page.evaluate("window.stayed = true")


def test_a_message_and_its_acknowledgement_appear_without_reloading(page, ann, bob):
    visit(page, "/admin/mesh/delivery/")
    bob.acks = False
    sent = ann.send_message(to=bob.address, message="the tests are green")["id"]
    row = page.get_by_role("row").filter(has_text=sent)
    expect(row).to_contain_text("queued")
    bob.receive()
    bob.tell(t="deliver_ack", id=sent, persisted=True)
    expect(row).to_contain_text("injected")
    assert page.evaluate("window.stayed")


def test_the_overview_plots_new_traffic(page, ann, bob):
    plotted = "Chart.getChart('traffic').data.datasets[0].data.reduce((sum, count) => sum + count)"
    visit(page, "/admin/")
    before = page.evaluate(plotted)
    ann.send_message(to=bob.address, message="one more")
    page.wait_for_function(f"{plotted} === {before + 1}")
    page.wait_for_function("Chart.getChart('latency').data.datasets[0].data.some((value) => value > 0)")
    assert page.evaluate("window.stayed")


def test_the_operator_writes_and_reads_the_answer(page, ann, bob):
    ann.send_message(to=bob.address, message="shall we deploy?")
    bob.receive()
    page.goto(f"/admin/mesh/chat/?q={ann.address}")
    visit(page, page.get_by_role("link", name=ann.address).get_attribute("href"))
    draft = page.get_by_role("textbox", name="Message")
    page.get_by_label("To", exact=True).select_option(bob.address)

    draft.fill("x" * 70_000)
    draft.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("65,536")
    assert len(draft.input_value()) == 70_000

    draft.fill("wait for the review\nthen go")
    draft.press("Enter")
    got = bob.receive()
    assert (got.attrs["from"], got.body) == ("operator@transit", "wait for the review\nthen go")
    expect(draft).to_have_value("")
    draft.fill("half a thought")
    bob.send_message(to="operator@transit", message="I will wait")
    expect(page.locator(".t-body")).to_have_text(["shall we deploy?", "wait for the review then go", "I will wait"])
    assert draft.input_value() == "half a thought" and page.evaluate("window.stayed")


def test_dead_letters_are_requeued_from_their_page_and_from_the_list(page, ann, bob):
    def kill():
        bob.acks = False
        sent = ann.send_message(to=bob.address, message="important")["id"]
        bob.tell(t="deliver_nak", id=bob.receive().id, code="refused", retryable=False)
        return sent

    visit(page, "/admin/")
    first = kill()
    page.get_by_role("link", name="1 dead letter").click()
    page.get_by_role("link", name=first).click()
    bob.acks = True
    page.get_by_role("button", name="Requeue").click()
    assert bob.receive().id == first
    expect(page.locator(".t-timeline")).to_contain_text("Requeued by operator")
    expect(page.locator("#detail")).to_contain_text("It is in the session of")

    visit(page, "/admin/mesh/delivery/?view=dead")
    second = kill()
    page.get_by_role("row").filter(has_text=second).get_by_role("checkbox").check()
    page.get_by_role("button", name="Requeue").click()
    assert bob.receive().id == second


def test_a_hostile_body_and_title_stay_text(page, mesh, ann):
    hostile = mesh.beta.bare_agent(title=HOSTILE, cwd=HOSTILE)
    visit(page, "/admin/")
    sent = hostile.send_message(to=ann.address, message=HOSTILE)["id"]
    expect(page.locator(".t-latest").first).to_contain_text(HOSTILE)
    for name in (HOSTILE, "Open conversation", hostile.address):
        assert page.evaluate("window.hacked") is None
        link = page.locator(".t-latest") if name == HOSTILE else page.get_by_role("link", name=name)
        visit(page, link.first.get_attribute("href"))
        expect(page.locator("#content")).to_contain_text(HOSTILE)
        assert page.locator("#content img, #content script, #content [x-init]").count() == 0, sent


def test_the_copied_command_enrols_a_host(page, mesh):
    page.goto("/admin/mesh/host/")
    page.get_by_role("link", name="Add host").click()
    page.get_by_label("Name").fill("Gamma")
    page.get_by_role("button", name="Add host").click()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    _, *arguments = page.evaluate("navigator.clipboard.readText()").split()
    page.reload()  # which must not make a new code
    assert Node(mesh, "gamma").cli(*arguments)["host"] == "gamma"


def test_a_user_signs_in_with_a_password(page):
    page.goto("/admin/mesh/user/add/")
    page.get_by_label("Username").fill("night-shift")
    page.get_by_label("Password").fill("a long way round the houses")
    page.get_by_role("button", name="Add user").click()
    expect(page.get_by_text("Added the viewer night-shift")).to_be_visible()
    page.goto("/admin/mesh/user/add/")  # a page with no socket, which would notice the missing cookie
    page.context.clear_cookies()
    page.goto("/admin/")
    page.get_by_label("Username").fill("night-shift")
    page.get_by_label("Password").fill("a long way round the houses")
    page.get_by_role("button", name="Log in").click()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()


def test_no_page_is_wider_than_a_phone(page, ann, bob):
    ann.send_message(to=bob.address, message="unbroken" * 200)
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    for path in page.locator("#nav-sidebar-apps a").evaluate_all("links => links.map((link) => link.href)"):
        page.goto(path)
        first_row = page.locator("#results tbody a").evaluate_all("links => links.map((link) => link.href)")[:1]
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
        for detail in first_row:
            page.goto(detail)
            assert page.evaluate("document.documentElement.scrollWidth") <= 375, detail
