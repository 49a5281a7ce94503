import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.inbox.browsing import PHONE, assert_accessible, button

expect = pytest.importorskip("playwright.sync_api").expect
SCHEMA = {"properties": {"amount": {"type": "number"}, "urgent": {"type": "boolean"}, "memo": {"type": "string"}}}


def test_a_request_arrives_and_its_approval_releases_the_waiting_agent(page, visit, askers):
    visit()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    escalation, proposal = "refunds/88213 100%", {"amount": 900, "account": 2**63 + 1}
    askers.send("escalation.raised", None, "refunder", escalationId=escalation, question="Refund?", proposal=proposal)

    with ThreadPoolExecutor(1) as agent:
        waiting = agent.submit(askers.api.read, f"escalations/{quote(escalation, safe='')}?wait=60")
        expect(page.locator(f'[data-escalation="{escalation}"]')).to_be_visible()
        expect(page).to_have_title(re.compile(r"^\(1\) Inbox"))
        expect(page.locator(".request pre")).to_contain_text("9223372036854775809")
        assert not waiting.done()
        button(page, "Approve").click()
        assert waiting.result()["decision"]["proposal"] == proposal

    expect(page.get_by_text("Collected by the agent")).to_be_visible()
    expect(page.locator("[data-escalation]")).to_have_count(0)


def test_a_more_urgent_request_does_not_take_the_place_of_the_one_being_read(page, visit, askers):
    first = askers.escalate(question="Refund 9 EUR?")
    visit()
    button(page, "Reject").click()
    page.keyboard.type("just checking")
    askers.escalate(question="Wire 90,000 EUR?", expiresInMs=600_000)
    expect(page.locator("[data-escalation]").first).to_contain_text("Wire")

    expect(page.locator(".request")).to_have_attribute("data-request", first)
    expect(page.get_by_label("Reason").last).to_be_focused()
    expect(page.get_by_role("textbox")).to_have_value("just checking")

    page.locator("[data-escalation]").first.click()
    expect(page.locator(".request")).to_contain_text("Wire")
    button(page, "Reject").click()
    expect(page.get_by_role("textbox")).to_have_value("")


def test_the_buttons_go_when_a_request_expires_or_someone_else_decides(page, visit, askers, admin):
    escalation = askers.escalate()
    visit()
    expect(button(page, "Approve")).to_be_enabled()
    admin.decide(escalation, "reject", note="Over the limit")
    expect(page.locator(".request")).to_contain_text("by admin")
    expect(button(page, "Approve")).to_have_count(0)

    visit(f"inbox/{askers.escalate(expiresInMs=1500)}/")
    expect(page.get_by_text("Nobody decided in time")).to_be_visible()
    expect(button(page, "Approve")).to_have_count(0)


def test_by_keyboard_alone(page, visit, askers):
    first, second = askers.escalate(question="First?"), askers.escalate(question="Second?")
    visit()
    page.keyboard.press("j")
    expect(page.locator(".request")).to_contain_text("Second?")
    for _ in range(12):
        if page.evaluate("document.activeElement.textContent") != "Respond":
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(button(page, "Respond")).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.type("just ask kim")
    page.keyboard.press("Control+Enter")

    expect(page.get_by_role("link", name="Next open request")).to_be_visible()
    assert askers.escalation(second)["decision"]["note"] == "just ask kim"
    assert askers.escalation(first)["state"] == "open"


def test_editing_on_a_phone(page, visit, askers):
    proposal = {"amount": 900, "urgent": False, "memo": "\nDear customer,\n\nSorry. ", "ref": "a\r\n\u200bb", "n": None}
    escalation = askers.escalate(proposal=proposal, proposalSchema=SCHEMA)
    page.set_viewport_size(PHONE)
    visit()
    expect(button(page, "Approve")).to_be_hidden()
    page.locator("[data-escalation]").click()
    expect(button(page, "Approve")).to_be_enabled()
    assert_accessible(page)

    button(page, "Edit").click()
    page.get_by_label("amount").fill("90")
    page.keyboard.press("Enter")
    expect(page.locator("del")).to_have_text(["900"])
    assert_accessible(page)
    button(page, "Approve with changes").click()

    expect(page.get_by_text("Approved with changes", exact=True)).to_be_visible()
    assert repr(askers.escalation(escalation)["decision"]["proposal"]) == repr(proposal | {"amount": 90})


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_open_and_decided_requests_pass_axe(page, visit, askers, admin, scheme):
    lookup = askers.hand_off("lead", "scout")
    askers.work(lookup, "failed")
    packet = askers.hand_off("lead", "refunder", consumes=[lookup])
    escalation = askers.escalate(packet, f"Pay in the {scheme}?", proposal={"to": "a\u202eb"}, expiresInMs=600_000)
    page.emulate_media(color_scheme=scheme)
    visit()
    button(page, "Reject").click()
    assert_accessible(page)

    admin.decide(escalation, "edit", proposal={"to": "ab"})
    page.get_by_role("link", name="Decided").click()
    page.get_by_role("searchbox").fill(f"pay {scheme}")
    expect(page).to_have_url(re.compile("q=pay"))
    expect(page.locator("[data-escalation]")).to_have_count(1)
    expect(page.get_by_text("What was changed")).to_be_visible()
    assert_accessible(page)


def test_desktop_notifications_once_switched_on(page, visit, askers):
    # A headless browser shows none, and every one of its tabs has the focus.
    page.add_init_script("""
        window.shown = [];
        document.hasFocus = () => false;
        window.Notification = class {
          static permission = "default";
          static async requestPermission() { this.permission = "granted"; }
          constructor(title, { body }) { shown.push(body); }
        };""")
    visit()
    askers.escalate(question="Before?")
    expect(page.locator(".request")).to_contain_text("Before?")
    button(page, "Desktop notifications: off").click()
    expect(button(page, "Desktop notifications: on")).to_be_visible()
    askers.escalate(question="After?")
    expect(page).to_have_title(re.compile(r"^\(2\)"))
    assert page.evaluate("shown") == ["After?"]


def test_the_run_page_has_the_same_card_and_a_double_click_approves_one_request(page, visit, askers):
    first, second = askers.escalate(proposal={"amount": 9}), askers.escalate(proposal={"amount": 9000})
    visit(f"runs/{askers.run}/")
    expect(page.locator(".request pre").first).to_contain_text('"amount": 9')
    button(page, "Approve").first.dblclick(delay=100)

    expect(page.locator(".request")).to_have_count(1)
    expect(page).to_have_url(re.compile(f"/runs/{askers.run}/"))
    assert [askers.escalation(each)["state"] for each in (first, second)] == ["approved", "open"]
