import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.agents import Agents


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
def test_a_contract_is_drafted_tried_stored_and_revised(server, page, width, scheme):
    project, api = server.new_project()
    agents = Agents(api)
    for amount in (20, 40, 900):
        agents.work(agents.hand_off("lead", "clerk", payload={"amount": amount}))
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)

    def check_and_press(name, role="button"):
        page.wait_for_load_state()
        found = Axe().run(page)
        assert found.violations_count == 0, f"{page.url}\n{found.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url
        page.get_by_role(role, name=name).click()

    def rewrite(old, new):
        editor = page.get_by_label("The contract, as YAML or JSON")
        editor.fill(editor.input_value().replace(old, new))

    page.goto(f"/p/{project}/contracts/")
    check_and_press("Draft a contract", "link")
    rewrite("type: number", "{type: number, maximum: 500}")
    rewrite("onViolation: warn", "onViolation: reject")
    check_and_press("Try against history")
    expect(page.locator("main")).to_contain_text("would have rejected 1 of the last 3")
    check_and_press("Store it")
    expect(page.locator("main")).to_contain_text("lead-to-clerk@1 is stored")
    assert agents.packet(agents.hand_off("lead", "clerk", payload={"amount": 501}))["delivery"] == "rejected"

    check_and_press("Draft the next version", "link")
    rewrite("500", "1000")
    check_and_press("Store it")
    expect(page.locator("#review")).to_contain_text("maximum was 500, and is now 1000")
    check_and_press("Put it in force as version 2")
    expect(page.locator("main")).to_contain_text("lead-to-clerk@2 is stored")
    expect(page.locator(".diff ins")).to_contain_text("maximum: 1000")
    expect(page.get_by_role("region", name="Recent breaches")).to_contain_text("501 is greater than")
    check_and_press("Contracts", "link")


def test_a_draft_outlasts_a_lapsed_sign_in_and_goes_once_it_is_stored(server, page):
    project, _ = server.new_project()
    path, text = f"/p/{project}/contract-draft/?source=a", "name: kept\nversion: 1"
    editor = page.get_by_label("The contract, as YAML or JSON")
    page.goto(path)
    editor.fill(text)
    page.get_by_role("button", name="Try against history").click()
    expect(page.locator("#trial")).to_contain_text("names this contract")
    page.context.clear_cookies(name="transom_session")

    page.get_by_role("button", name="Store it").click()
    expect(page.get_by_text("You were signed out")).to_be_visible()
    page.goto(server.sign_in_link())

    expect(editor).to_have_value(text)
    expect(page.get_by_text("The text has changed since")).to_be_visible()
    page.get_by_role("button", name="Store it").click()
    expect(page.locator("main")).to_contain_text("kept@1 is stored")
    page.wait_for_load_state()
    page.goto(path)
    expect(editor).not_to_have_value(text)
