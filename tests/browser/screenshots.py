"""Takes a screenshot of every page of the console: empty and with a team, in light, in dark and at phone width.

`make screenshots` runs it, and `make console-picture` makes the README's picture.
"""

import argparse
import html
import os
import re
import shutil
from collections import Counter
from pathlib import Path
from urllib.parse import urljoin

from playwright.sync_api import sync_playwright

from tests.browser.team import SETTINGS, Team
from tests.support.mesh import Mesh
from tests.support.oauth import Client, signed_in, web

_DESKTOP, _PHONE = {"width": 1280, "height": 860}, {"width": 390, "height": 800}
_LOOKS = {"light": ("light", _DESKTOP), "dark": ("dark", _DESKTOP), "phone": ("light", _PHONE)}
_ROWS_OF_A_KIND = 12  # whose pages are searched for links, since each row offers other buttons
_TIMEOUT_MS = 120_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("build/screenshots"))
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="only the files whose names match, as team-overview"
    )
    parser.add_argument("--each-row", action="store_true", help="several rows' pages of each kind, and not the first")
    parser.add_argument("--picture", type=Path, metavar="FILE", help="only the overview, for the README")
    options = parser.parse_args()
    mesh = Mesh(**SETTINGS, TRANSIT_OAUTH=str(not options.picture))
    mesh.hub.command[-1] = "laptop"
    with mesh, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"))
        page = browser.new_page(base_url=mesh.url, viewport=_DESKTOP)
        page.set_default_timeout(_TIMEOUT_MS)
        if not options.picture:
            _shoot(page, {"sign-in": "/admin/login/"}, "empty", options)
        page.goto(mesh.hub.cli("admin")["url"])
        if not options.picture:
            _shoot(page, _find_pages(page, options.each_row), "empty", options)
        page.goto("about:blank")  # A live page would be drawn again for each of the team's messages.
        with Team(mesh):
            if options.picture:
                _take_picture(page, options.picture)
            else:
                oauth_pages = _connect_a_client(mesh)
                _shoot(page, _find_pages(page, options.each_row) | oauth_pages, "team", options)


def _connect_a_client(mesh):
    """Gives the paths of the pages that only a client links to."""
    client = Client(web(mesh.url)).connect(signed_in(mesh), name="desk")
    return {
        "oauth-consent": client.consent_url(),
        "oauth-refusal": client.consent_url(redirect_uri="https://elsewhere.example/"),
    }


def _find_pages(page, each_row):
    """Follows the console's links, and gives a path for each kind of page under a name for its file."""
    found, rows, queue = {"not-found": "/admin/mesh/agent/0/change/"}, Counter(), ["/admin/"]
    for path in queue:
        response = page.request.get(path)
        if not (response.ok and response.headers["content-type"].startswith("text/html")):
            continue
        found.setdefault(_name(path) if each_row else _kind(path), path)
        for href in re.findall(r'<a [^>]*?href="([^"#]+)', response.text()):
            link = urljoin(path, html.unescape(href))
            most = _ROWS_OF_A_KIND if link.endswith("/change/") else 1
            if link.startswith("/admin/") and link not in queue and rows[_kind(link)] < most and link.count("=") < 2:
                rows[_kind(link)] += 1
                queue.append(link)
    return found


def _kind(path):
    """Names a page without what tells one row, search or order from another."""
    path = path.partition("?_changelist_filters")[0]
    return _name(re.sub(r"\b(tx_\w+|\d+)\b|(?<=\b[qo]=).*|(?<=\bto=).*|(?<=\bhost=).*", "", path))


def _name(path):
    words = [word for word in re.findall(r"\w+", path) if word not in ("admin", "mesh")]
    return "-".join(words if path.partition("?")[0] != "/admin/" else ["overview", *words])


def _shoot(page, paths, scene, options):
    for name, path in paths.items():
        files = {look: options.folder / f"{scene}-{name}-{look}.png" for look in _LOOKS}
        wanted = {look: file for look, file in files.items() if re.search(options.only, file.stem)}
        for look, file in wanted.items():
            scheme, viewport = _LOOKS[look]
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size(viewport)
            _open(page, path)
            page.screenshot(path=file, full_page=True)
            is_too_wide = page.evaluate("document.documentElement.scrollWidth") > viewport["width"]
            print(file, "is wider than its window" * is_too_wide)


def _open(page, path):
    page.goto(path)
    if page.locator("[data-live]").count():
        page.locator("#live-status").get_by_text("live").wait_for()


def _take_picture(page, file):
    _open(page, "/admin/")
    page.screenshot(path=file)


if __name__ == "__main__":
    main()
