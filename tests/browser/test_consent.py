from playwright.sync_api import expect

from tests.browser.conftest import TIMEOUT_MS
from tests.support.agents import Guest
from tests.support.http import Endpoint
from tests.support.oauth import Client, query_of, web

SETTINGS = {"TRANSIT_OAUTH": "true"}


def test_an_operator_signs_in_consents_and_arrives_at_the_client(browser, mesh):
    """The browser must follow the form's redirect to another site, which the console's content policy forbids."""
    site = Endpoint()
    desk = Client(web(mesh.url), redirect_uri=f"{site.url}/callback")
    desk.register(client_name="<b>Desk</b>")
    page = browser.new_page(base_url=mesh.url)
    page.set_default_timeout(TIMEOUT_MS)

    def press(button):
        page.get_by_role("button", name=button).click()
        page.wait_for_url(f"{site.url}/callback?*")
        return query_of(page.url)

    page.goto(desk.consent_url())
    expect(page.get_by_text("No password?")).to_be_visible()
    page.goto(mesh.hub.cli("admin")["url"])
    expect(page.get_by_text("<b>Desk</b>")).to_be_visible()
    assert press("Deny")["error"] == "access_denied"

    page.goto(desk.consent_url())
    page.get_by_label("Name").fill("desk")
    desk.redeem(press("Allow")["code"])
    assert Guest(mesh.url, "", desk.token).whoami()["address"] == "desk@guest"

    page.goto(desk.consent_url())
    page.get_by_label("It becomes").select_option(index=1)
    expect(page.get_by_label("Name")).to_be_hidden()
    desk.redeem(press("Allow")["code"])
    assert Guest(mesh.url, "", desk.token).whoami()["address"] == "desk@guest"
    page.close()
