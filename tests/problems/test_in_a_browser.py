import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.problems.stories import Team, without


@pytest.fixture
def team(server):
    name, api = server.new_project()
    made = Team(api)
    made.home = f"/p/{name}/"
    made.run(times=60)
    return made


def assert_accessible(page):
    assert [each["id"] for each in Axe().run(page).response["violations"]] == []


def test_a_problem_appears_live_and_is_answered_in_a_click(page, team):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{team.home}problems/")
    expect(page.locator("#live-status")).to_have_text("Live")

    team.run(without("sources"), "KeyError: 'sources'", "1.5.0")
    expect(page.get_by_role("link", name="sources is missing")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("link", name="sources is missing").click()
    assert_accessible(page)
    page.get_by_role("button", name="Copy as Markdown").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("# sources is missing\n")

    page.get_by_role("button", name="Make it a contract").click()
    expect(page.locator("textarea")).to_have_value(re.compile("minItems: 1"))
    page.go_back()
    page.get_by_role("button", name="This is normal").click()
    expect(page.locator("#problem-state")).to_have_text("Resolved")


def test_filters_add_up_and_back_undoes_one_at_a_time(page, team):
    team.run(error="No", release="1.5.0")
    page.goto(team.home)
    assert_accessible(page)
    total = page.locator("#total")

    page.get_by_role("link", name="Unfinished").click()
    expect(page).to_have_url(re.compile("show=unfinished"))
    page.get_by_role("searchbox").fill("report")
    expect(page).to_have_url(re.compile("q=report"))
    page.get_by_role("link", name="1.5.0", exact=True).click()
    expect(total).to_contain_text("1 run ·")
    expect(page.get_by_role("searchbox")).to_have_value("report")
    page.get_by_label("From").fill("2030-01-01T00:00")
    expect(total).to_contain_text("0 runs")

    for query, runs in (("release=1.5.0", "1 run ·"), ("q=report", "61 runs")):
        page.go_back()
        expect(page).to_have_url(re.compile(f"{query}$"))
        expect(total).to_contain_text(runs)
    page.go_back()
    expect(page).to_have_url(re.compile(r"\?show=unfinished$"))
    expect(total).to_contain_text("61 runs")
    expect(page.get_by_label("From")).to_have_value("")

    page.get_by_role("link", name="Older runs").click()
    expect(page.locator("[data-run]")).to_have_count(11)
    assert page.evaluate("scrollY") == 0
