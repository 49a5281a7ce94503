"""Claude Code's plans and questions, as it really asked them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.approvals.payments import put_rule
from tests.formats.test_claude_code_recordings import Session
from tests.inbox.browsing import PHONE, assert_accessible, button

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def ask(askers, visit):
    def play(story):
        played = Session(askers.api, pool, story).play(until="PermissionRequest")
        visit()
        return played

    with ThreadPoolExecutor() as pool:
        yield play


def told(played):
    return played.reply.result().json()["hookSpecificOutput"]["decision"]


def test_a_plan_is_read_as_text_and_approved(page, ask):
    played = ask("plan")
    given = played.recording.hook("PermissionRequest")["tool_input"]

    assert page.locator(".plan").text_content() == given["plan"]
    expect(page.locator(".request pre")).to_contain_text("planFilePath")
    button(page, "Approve").click()
    assert told(played) == {"behavior": "allow", "updatedInput": given}


def test_a_question_is_answered_with_choices_under_the_rules(page, ask, admin):
    put_rule(admin)
    played = ask("question")
    page.set_viewport_size(PHONE)
    page.get_by_role("link", name="Which format?").click()
    page.get_by_label("CSV").check()
    button(page, "Send answers").click()
    expect(page.get_by_text("Choose or write an answer to: Which columns?")).to_be_visible()
    expect(page.get_by_label("CSV")).to_be_checked()
    page.get_by_label("Date").check()
    page.get_by_label("Total").check()
    assert_accessible(page)
    button(page, "Send answers").click()

    expect(page.locator(".request")).to_contain_text("1 of 2")
    expect(page.locator(".request")).to_contain_text("Answer Date, Total")
    assert not played.reply.done()
    assert admin.decide(played.request["escalationId"], "approve", revision=2).status_code == 200
    assert told(played) == {"behavior": "allow", "updatedInput": played.recording.hook("PostToolUse")["tool_input"]}
    expect(page.locator(".request")).to_contain_text("Approved with answers")


def test_what_the_choices_would_not_show_is_shown_as_json(page, visit, askers):
    question = {"question": "Which?", "options": [{"label": "A", "amount": 900}]}
    askers.escalate(proposal={"questions": [question]}, proposalSchema={"title": "AskUserQuestion"})
    visit()
    expect(page.locator(".request pre")).to_contain_text("900")


def test_the_card_says_that_the_terminal_answered(page, ask):
    ask("denied_in_dialog").play()
    expect(page.locator(".request")).to_contain_text("It was answered in the terminal.")


def test_the_card_says_that_a_rejection_came_too_late(page, ask):
    played = ask("allowed_in_dialog")
    button(page, "Reject").click()
    page.keyboard.type("No.")
    page.keyboard.press("Control+Enter")
    assert told(played)["behavior"] == "deny"
    expect(page.get_by_text("Collected by the agent")).to_be_visible()
    played.play()
    expect(page.locator(".request")).to_contain_text("ran as the agent proposed it")
