import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 120_000  # a first page on a busy machine is slow; nothing here waits out its deadline to pass
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.fail("These tests need Chromium; install it, or set CHROMIUM to its path.", pytrace=False)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def visitor(browser, mesh):
    """A page that is not signed in. The test fails if it logs an error, or asks anything of another site."""
    context = browser.new_context(base_url=mesh.url, permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(TIMEOUT_MS)
    page, problems = context.new_page(), []
    page.on("console", lambda line: line.type == "error" and problems.append(line.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: request.url.startswith(mesh.url) or problems.append(request.url))
    yield page
    context.close()
    assert problems == []


@pytest.fixture
def page(visitor, mesh):
    visitor.goto(mesh.hub.cli("admin")["url"])
    return visitor


@pytest.fixture
def ann(mesh):
    return mesh.hub.bare_agent()


@pytest.fixture
def bob(mesh):
    return mesh.beta.bare_agent()
