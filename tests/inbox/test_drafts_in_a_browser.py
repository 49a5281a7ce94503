"""What was typed is never lost, and is never sent without the person."""

import re

import pytest

from tests.approvals.payments import put_rule
from tests.inbox.browsing import PHONE, assert_accessible, button, card, row

expect = pytest.importorskip("playwright.sync_api").expect
SCHEMA = {
    "properties": {
        "count": {"type": "integer"},
        "memo": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "city": {"type": "string"},
    }
}


def sign_in_again(page, server):
    expect(page.get_by_text("You were signed out, so nothing was saved")).to_be_visible()
    page.goto(server.sign_in_link())
    expect(page.get_by_text("What you last sent from this page was not saved")).to_be_visible()


@pytest.mark.parametrize("lost", [{"name": "transom_session"}, {}], ids=["the session", "every cookie"])
def test_deciding_after_the_sign_in_has_lapsed_returns_to_the_request(page, server, visit, askers, lost):
    escalation = askers.escalate(question="Refund 9 EUR?")
    visit()
    askers.escalate(question="Wire 90,000 EUR?", expiresInMs=600_000)
    button(page, "Reject").click()
    page.keyboard.type("Wrong account")
    page.context.clear_cookies(**lost)
    page.keyboard.press("Control+Enter")

    sign_in_again(page, server)
    expect(card(page, escalation).get_by_role("textbox")).to_have_value("Wrong account")
    assert askers.escalation(escalation)["state"] == "open"
    button(page, "Reject").click()
    expect(card(page, escalation)).to_have_attribute("data-state", "rejected")
    page.wait_for_load_state()
    expect(page.locator(".banner:visible")).to_have_count(0)


def test_any_form_comes_back_filled_in_after_a_lapse_and_only_then(page, server, team, admin, askers):
    page.goto(f"/p/{team[0]}/settings/approval-rules/")
    page.get_by_label("Name", exact=True).fill("refunds")
    page.get_by_label("Field", exact=True).fill("refund.cents")
    page.get_by_label("Is over", exact=True).fill("50000")
    page.get_by_label("Approvers may edit").uncheck()
    page.context.clear_cookies(name="transom_session")
    button(page, "Add the rule").click()

    sign_in_again(page, server)
    assert admin.items("approval-rules") == []
    button(page, "Add the rule").click()
    expect(page.locator("[data-rule]")).to_contain_text("when refund.cents is over 50000")
    expect(page.get_by_label("Name", exact=True)).to_have_value("")
    assert admin.read("approval-rules/refunds")["allowEdit"] is False
    assert_accessible(page)


def test_a_reason_survives_opening_another_request_and_someone_else_deciding(page, visit, askers, admin):
    first, second = askers.escalate(), askers.escalate()
    visit()
    button(page, "Reject").click()
    page.keyboard.type("Ask <b>finance</b>")
    row(page, second).click()
    expect(card(page, second)).to_be_visible()
    expect(page.get_by_role("textbox")).to_have_count(0)
    row(page, first).click()
    expect(page.get_by_role("textbox")).to_have_value("Ask <b>finance</b>")

    admin.decide(first, "approve")
    expect(card(page, first).locator(".unsent")).to_contain_text("Ask <b>finance</b>")
    page.reload()
    button(page, "Discard").click()
    page.reload()
    expect(page.get_by_text("Not sent")).to_have_count(0)


def test_a_reason_that_was_sent_too_late_is_shown(page, team, askers, admin):
    escalation = askers.escalate()
    page.route_web_socket(re.compile("/ws/"), lambda socket: None)
    page.goto(f"/p/{team[0]}/inbox/")
    button(page, "Reject").click()
    page.keyboard.type("Too much")
    admin.decide(escalation, "approve")
    page.keyboard.press("Control+Enter")

    expect(page.get_by_text("admin had already approved")).to_be_visible()
    expect(card(page, escalation).locator(".unsent")).to_contain_text("Too much")


def test_an_edit_that_another_overtakes_is_not_recorded_and_not_lost(page, visit, askers, admin):
    put_rule(admin)
    escalation = askers.escalate(proposal={"amount": 900})
    visit(f"inbox/{escalation}/edit/")
    page.get_by_label("Proposal, as JSON").fill('{"amount": 777}')
    button(page, "Review changes").click()
    expect(page.get_by_text("Needs 2 approvals")).to_be_visible()
    admin.decide(escalation, "edit", proposal={"amount": 800})
    button(page, "Approve with changes").click()

    expect(page.get_by_text("Your edit was not recorded: admin edited")).to_be_visible()
    expect(card(page, escalation).locator(".unsent")).to_contain_text('{"amount": 777}')
    assert askers.escalation(escalation)["proposal"] == {"amount": 800}


def test_a_cleared_text_is_null_a_count_is_whole_and_the_edit_can_be_found(page, visit, askers):
    escalation = askers.escalate(proposal={"count": 1, "memo": "Sorry", "city": "Bern"}, proposalSchema=SCHEMA)
    visit(f"inbox/{escalation}/edit/")
    page.get_by_label("count", exact=True).fill("1e3")
    page.get_by_label("memo").fill("")
    page.get_by_label("city").fill("Zürich")
    button(page, "Review changes").click()
    expect(page.get_by_text("Write a whole number")).to_be_visible()
    page.get_by_label("count", exact=True).fill("1000")
    button(page, "Review changes").click()
    button(page, "Approve with changes").click()

    expect(card(page, escalation)).to_have_attribute("data-state", "approved")
    assert (
        repr(askers.escalation(escalation)["decision"]["proposal"]) == "{'count': 1000, 'memo': None, 'city': 'Zürich'}"
    )
    expect(page.get_by_text("Not sent")).to_have_count(0)
    for words, found in (("ZÜRICH", 1), ("city", 0)):
        visit(f"inbox/?show=decided&q={words}")
        expect(page.locator("[data-escalation]")).to_have_count(found)


def test_words_typed_outside_a_note_decide_nothing(page, visit, askers, admin):
    first, second = askers.escalate(), askers.escalate()
    visit()
    button(page, "Reject").click()
    page.keyboard.type("No, ")
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    admin.decide(first, "approve")
    expect(card(page, first).locator(".unsent")).to_contain_text("No,")
    page.evaluate("document.addEventListener('transom:visiting', () => (window.hasLeft = true))")
    page.keyboard.type("just wait")
    assert not page.evaluate("window.hasLeft")

    page.clock.resume()
    page.keyboard.press("Escape")
    page.keyboard.press("j")
    expect(card(page, second).get_by_role("button", name="Approve")).to_be_enabled()
    page.keyboard.type("a \n")
    expect(card(page, second)).to_be_focused()
    assert askers.escalation(second)["state"] == "open"


def test_a_first_approval_is_confirmed_in_view_however_long_the_request(page, visit, askers, admin):
    put_rule(admin)
    escalation = askers.escalate(proposal={"amount": 900, "lines": list(range(100))})
    page.set_viewport_size(PHONE)
    visit()
    row(page, escalation).click()
    button(page, "Approve").click()
    expect(page.get_by_text("You approved, 1 of 2")).to_be_in_viewport()
