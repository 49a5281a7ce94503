"""One page of each kind that links lead to from the demo passes axe-core, fits the window and says "handoff"."""

import re
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.urls import resolve

from tests.support.server import eventually

LINKS = "links => links.map(link => new URL(link.getAttribute('href'), location.href).href)"
OTHER_WORD = re.compile(r".*(?<!AHP )(?<!whole )(?<!/)\b(?:[Pp]acket|[Ee]scalation)s?\b(?!\.\w).*")
"""Pages say "handoff" and "request", except in an event's type and where they name another format's packets."""


def pages_of(page, server, starts):
    """Opens each in turn, and yields the name of its route."""
    waiting, seen = [server.url + each for each in starts], set()
    while waiting:
        url = waiting.pop(0)
        kind = resolve(urlsplit(url).path).view_name
        if kind in seen:
            continue
        seen.add(kind)
        reply = page.request.get(url)
        assert reply.ok, url
        if reply.headers["content-type"].startswith("text/html") and "attachment" not in str(reply.headers):
            page.goto(url)
            found = page.locator("a[href]").evaluate_all(LINKS)
            waiting += [each for each in found if each.startswith((f"{server.url}/p/demo/", f"{server.url}/account"))]
            yield kind


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light")])
def test_every_page_passes_axe_and_fits(start_server, browser, width, scheme):
    server = start_server("--demo")
    api = server.api("admin", "demo")
    asked = eventually(lambda: api.items("problems") and api.items("escalations?state=open"))[0]
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
    page.goto(server.sign_in_link())
    run = f"/p/demo/runs/{asked['runId']}/"
    faults, kinds = [], set()

    for kind in pages_of(page, server, [run + "?tab=runbook", run + "post-mortem/", "/p/demo/"]):
        kinds.add(kind)
        if (found := Axe().run(page)).violations_count:
            faults.append(f"{page.url}\n{found.generate_report()}")
        if page.evaluate("document.documentElement.scrollWidth") > width:
            faults.append(f"{page.url} is wider than the window")
        faults += [f"{page.url} says {each!r}" for each in OTHER_WORD.findall(page.inner_text("body"))]

    page.close()
    assert faults == [], "\n".join(faults)
    assert kinds >= {"packet", "room", "contract", "problem", "deciders", "approval-rules", "notifications", "account"}
