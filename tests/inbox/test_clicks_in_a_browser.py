"""A click lands only on what the person was looking at."""

import re

import pytest

from tests.approvals.payments import put_rule
from tests.inbox.browsing import PHONE, assert_accessible, button, card, row
from tests.support.agents import Agents
from tests.support.server import eventually

expect = pytest.importorskip("playwright.sync_api").expect
LONG = {"amount": 90_000, **{f"line {number}": "goods" for number in range(60)}}


def top(locator):
    return round(locator.bounding_box()["y"])


def click_at(page, box):
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def test_on_a_phone_a_request_opens_at_its_question_and_rows_hold_still(page, visit, askers, admin):
    asked = [askers.escalate(question=f"Pay invoice {number}?", proposal=LONG) for number in range(25)]
    page.set_viewport_size(PHONE)
    visit()
    first = top(row(page, asked[0]))
    urgent = askers.escalate(question="Wire 90,000 EUR?", expiresInMs=600_000)
    expect(row(page, urgent)).to_be_attached()
    assert top(row(page, asked[0])) == first

    row(page, asked[20]).scroll_into_view_if_needed()
    low = top(row(page, asked[20]))
    admin.decide(asked[19], "approve")
    expect(page.get_by_text("no longer in this list")).to_be_visible()
    assert top(row(page, asked[20])) == low

    row(page, asked[20]).click()
    expect(page.get_by_role("heading", name="Pay invoice 20?")).to_be_in_viewport(ratio=1)
    expect(button(page, "Approve")).not_to_be_in_viewport()
    page.get_by_role("link", name="All requests").click()
    expect(row(page, asked[20])).to_be_in_viewport()
    expect(page.locator("[data-escalation]").first).to_contain_text("Wire")


def test_rows_hold_still_under_the_pointer_and_are_sorted_once_it_leaves(page, visit, askers):
    calm = askers.escalate()
    visit()
    row(page, calm).hover()
    urgent = askers.escalate(expiresInMs=600_000)
    expect(page.locator("[data-escalation]").last).to_have_attribute("data-escalation", urgent)
    expect(button(page, "Sort again")).to_be_visible()

    page.locator("h1").hover()
    expect(page.locator("[data-escalation]").first).to_have_attribute("data-escalation", urgent)
    expect(button(page, "Sort again")).to_be_hidden()


def test_on_the_run_page_a_card_that_someone_else_decides_stays_in_place(page, visit, askers, admin):
    first, second = askers.escalate(proposal={"amount": 9}), askers.escalate(proposal={"amount": 90_000})
    visit(f"runs/{askers.run}/")
    expect(button(card(page, first), "Approve")).to_be_enabled()
    aimed_at, below = button(card(page, first), "Approve").bounding_box(), top(card(page, second))
    admin.decide(first, "reject", note="A long reason. " * 20)
    askers.escalate(proposal={"amount": 1})

    expect(page.locator(".request")).to_have_count(3)
    expect(card(page, first)).to_contain_text("by admin")
    expect(button(card(page, second), "Approve")).to_be_enabled()
    assert top(card(page, second)) == below
    click_at(page, aimed_at)
    assert askers.escalation(second)["state"] == "open"


def test_while_the_next_request_loads_approve_is_dead_and_presses_add_up(page, visit, askers):
    asked = [askers.escalate(question=f"Pay invoice {number}?") for number in range(5)]
    visit(f"inbox/{asked[0]}/")
    expect(button(page, "Approve")).to_be_enabled()
    stalled = []
    page.route(re.compile(r"\?request="), lambda route: stalled.append(route))
    page.keyboard.press("a")
    for key in "jjjk":
        page.keyboard.press(key)

    expect(button(page, "Approve")).to_be_disabled()
    page.keyboard.press("Enter")
    click_at(page, button(page, "Approve").bounding_box())
    for route in stalled:
        route.continue_()
    expect(card(page, asked[2])).to_be_focused()
    assert {askers.escalation(each)["state"] for each in asked} == {"open"}


def test_a_queue_is_worked_through_by_keyboard(page, visit, askers):
    asked = [askers.escalate(proposal={"amount": number}) for number in range(53)]
    visit(f"inbox/?request={asked[49]}")
    page.keyboard.press("j")
    expect(card(page, asked[50])).to_be_focused()
    expect(button(page, "Approve")).to_be_enabled()
    for _ in range(3):
        page.keyboard.press("Tab")
    expect(button(page, "Approve")).to_be_focused()
    page.keyboard.press("Enter")

    expect(card(page, asked[50])).to_have_attribute("data-state", "approved")
    page.wait_for_load_state()
    page.keyboard.press("j")
    expect(card(page, asked[51])).to_be_focused()
    page.keyboard.type("rjust no")
    page.keyboard.press("Control+Enter")
    expect(card(page, asked[51])).to_have_attribute("data-state", "rejected")
    page.wait_for_load_state()
    page.keyboard.press("k")
    expect(card(page, asked[49])).to_be_focused()
    assert askers.escalation(asked[51])["decision"]["note"] == "just no"


def test_an_edit_that_arrives_while_reading_has_to_be_acknowledged(page, visit, askers, admin):
    put_rule(admin)
    escalation = askers.escalate(proposal={"amount": 900})
    visit()
    expect(row(page, escalation)).to_contain_text("0 of 2")
    expect(button(page, "Approve")).to_be_enabled()
    page.keyboard.press("a")
    admin.decide(escalation, "edit", proposal={"amount": 9_000_000}, note="Trust me")

    expect(page.locator("ins")).to_have_text("9000000")
    expect(card(page, escalation)).to_contain_text("1 of 2 approvals · waiting for you")
    page.wait_for_timeout(900)
    expect(button(page, "Approve")).to_be_disabled()
    page.keyboard.press("Enter")
    assert_accessible(page)
    assert askers.escalation(escalation)["state"] == "open"
    button(page, "I have read the edit").click()
    button(page, "Approve").click()
    expect(card(page, escalation)).to_contain_text("2 of 2 approvals")
    assert askers.escalation(escalation)["decision"]["proposal"] == {"amount": 9_000_000}


def test_the_run_page_offers_approve_only_to_those_whom_the_room_names(page, browser, server):
    project, admin = server.new_project()
    page.goto(f"/p/{project}/settings/members/")
    page.locator('[name="invitee"]').fill("Excluded")
    page.locator('form:has([name="invitee"]) [name="role"]').select_option("admin")
    page.locator('[name="invitee"]').press("Enter")
    with browser.new_context(base_url=server.url) as elsewhere:
        other = elsewhere.new_page()
        other.goto(page.locator("#secret").inner_text())
        other.locator('[name="username"]').fill(f"excluded-{project}")
        for field in other.locator('[type="password"]').all():
            field.fill("a long enough phrase")
        other.keyboard.press("Enter")
        other.wait_for_url(f"/p/{project}/")
        csrf = page.locator('meta[name="csrf-token"]').get_attribute("content")
        named = {"room": "payments", "people": 1, "csrfmiddlewaretoken": csrf}
        assert page.request.post(f"/p/{project}/settings/deciders/", form=named).ok
        agents = Agents(admin)
        agents.send("agent.joined", None, "clerk", room="payments")
        for tab in (page, other):
            tab.goto(f"/p/{project}/runs/{agents.run}/")
            expect(tab.locator("#live-status")).to_have_text("Live")

        escalation = agents.escalate()
        expect(button(page, "Approve")).to_be_visible()
        expect(card(other, escalation)).to_contain_text("may decide for the room payments")
        expect(button(other, "Approve")).to_have_count(0)


def test_the_demos_approve_is_whole_on_a_laptop(browser, start_server):
    demo = start_server("--demo")
    with browser.new_context(base_url=demo.url, viewport={"width": 1280, "height": 800}) as context:
        tab = context.new_page()
        tab.goto(demo.sign_in_link())
        (asked,) = eventually(lambda: demo.api("viewer", "demo").items("escalations?state=open"), 90)
        tab.goto(f"/p/demo/runs/{asked['runId']}/")
        expect(button(tab, "Approve")).to_be_in_viewport(ratio=1)
