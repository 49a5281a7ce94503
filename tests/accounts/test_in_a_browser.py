"""An admin sets a team up in Chromium, and every page on the way passes axe and fits the screen."""

import csv
import uuid

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.agents import Agents, Api

PASSWORD = "a long enough phrase"


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
def test_setting_up_a_team(browser, server, page, width, scheme):
    project, username = f"refunds/{uuid.uuid4().hex[:6]}", f"night-shift-{width}"
    size = {"width": width, "height": 800}
    guest = browser.new_page(base_url=server.url, viewport=size, color_scheme=scheme)
    page.set_viewport_size(size)
    page.emulate_media(color_scheme=scheme)
    page.on("dialog", lambda dialog: dialog.accept())

    def check(tab, name):
        tab.wait_for_load_state()
        results = Axe().run(tab)
        assert results.violations_count == 0, f"{name}: {results.generate_report()}"
        assert tab.evaluate("document.documentElement.scrollWidth") <= width, name

    def press(tab, name, role="button"):
        tab.get_by_role(role, name=name, exact=True).click()

    page.goto("/account/")
    check(page, "account")
    press(page, "New project", "link")
    page.get_by_label("Name").fill(project)
    press(page, "Create project")
    press(page, "Settings", "link")
    page.get_by_label("Keep runs for").fill("90")
    press(page, "Save settings")
    check(page, "retention")
    press(page, "Save, and delete old runs")
    expect(page.get_by_text("The settings are saved.")).to_be_visible()
    check(page, "general")

    press(page, "Tokens", "link")
    page.get_by_label("Name").fill("<b>desk</b>")
    page.get_by_label("Role").select_option("admin")
    page.get_by_label("Expires").select_option("30")
    press(page, "Create token")
    api = Api(server.http, page.locator("#secret").inner_text())
    check(page, "tokens")
    agents = Agents(api)
    agents.send("agent.joined", actor="clerk", room="payments")
    asked = agents.escalate(question='=HYPERLINK("#A1", "Refund 900 €?")', proposal={"amount": 900, "order": "x" * 90})
    api.decide(asked, "edit", proposal={"amount": 90}, note="A typo")
    page.reload()
    expect(page.locator("#secret")).to_have_count(0)
    expect(page.locator("#tokens [data-label='Last used']")).not_to_contain_text("never")

    press(page, "Members", "link")
    page.get_by_label("Who it is for").fill("The night shift")
    page.get_by_label("Role", exact=True).select_option("approver")
    press(page, "Create invitation link")
    guest.goto(page.locator("#secret").inner_text())
    check(page, "invited")
    check(guest, "invitation")
    guest.get_by_label("Username").fill(username)
    for field in guest.locator("[type=password]").all():
        field.fill(PASSWORD)
    guest.get_by_role("button", name="Create an account and join").dblclick(delay=30)
    press(guest, "Settings", "link")
    expect(guest.get_by_role("link", name="Tokens")).to_have_count(0)
    check(guest, "general-read-only")

    press(page, "Name deciders", "link")
    page.get_by_label("Room").fill("payments")
    page.get_by_label(username).check()
    check(page, "deciders")
    press(page, "Save deciders")
    expect(page.locator("#deciders")).to_contain_text(username)
    check(page, "members")
    assert api.decide(agents.escalate(), "approve").status_code == 403

    press(page, f"Remove {username}")
    expect(page.locator("#deciders")).to_contain_text("Nobody can decide")
    guest.goto("/")
    check(guest, "no-project")
    press(guest, "Sign out")
    guest.get_by_label("Username").fill(username)
    guest.get_by_label("Password").fill("not the password")
    press(guest, "Sign in")
    expect(guest.get_by_text("do not match")).to_be_visible()
    check(guest, "sign-in")
    guest.close()

    press(page, "Tokens", "link")
    press(page, "Revoke <b>desk</b>")
    expect(page.locator("#revoked")).to_contain_text("<b>desk</b>")
    assert api.get("runs").status_code == 401

    press(page, "Audit", "link")
    check(page, "audit")
    with page.expect_download() as download:
        press(page, "Export as CSV", "link")
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    # The first admin also sees the failures of people in no project, which other tests on this server add to.
    assert username in [row["who"] for row in rows if row["action"] == "failed to sign in"]
    rows = [row for row in rows if row["action"] != "failed to sign in"]
    assert [row["action"] for row in rows] == [
        *("created project", "changed setting", "created token", "edited and approved", "invited", "joined"),
        *("signed in", "named deciders", "removed member", "named deciders", "revoked token"),
    ]
    assert rows[3]["subject"] == '\'=HYPERLINK("#A1", "Refund 900 €?")'
