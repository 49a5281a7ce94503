import pytest
from axe_playwright_python.sync_playwright import Axe
from standardwebhooks import Webhook

from tests.support.agents import Agents
from tests.support.server import eventually

expect = pytest.importorskip("playwright.sync_api").expect


def test_a_rule_made_in_the_browser_delivers_what_a_killed_server_had_not(browser, start_server, receiver):
    server = start_server(TRANSOM_NOTIFY_PRIVATE_ADDRESSES="1", no_proxy="*")
    agents = Agents(server.api())
    with browser.new_context(base_url=server.url, viewport={"width": 375, "height": 720}) as context:
        page = context.new_page()
        page.goto(server.sign_in_link())
        page.goto("/p/default/settings/notifications/")
        page.get_by_label("Name").fill("Pager")
        page.get_by_label("A handoff is rejected").check()
        # The rejection also opens a problem, whose message would come some seconds later, at any step below.
        page.locator('[name="triggers"][value="problem.new"]').uncheck()
        page.get_by_label("Signed webhook").check()
        page.get_by_label("URL").fill(receiver.url)
        page.get_by_role("button", name="Add the rule").click()
        secret = page.locator("#secret").inner_text()
        page.get_by_role("link", name="Done").click()
        page.get_by_role("button", name="Send a test").click()
        expect(page.get_by_text("A test was sent to Pager.")).to_be_visible()

        agents.send("packet.rejected", agents.hand_off(), reason="No sources")
        server.kill()
        server.start()
        heard = eventually(lambda: receiver.heard[1:], 60)[0]
        assert "No sources" in Webhook(secret).verify(heard.body, heard.headers)["data"]["items"][0]["message"]

        expect(page.locator('[data-delivery-state="sent"]')).to_have_count(2)
        found = Axe().run(page)
        assert found.violations_count == 0, found.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        page.goto("/p/default/inbox/")
        receiver.replies = [(503, {"Retry-After": "3600"})]
        agents.escalate()
        expect(page.locator("#failing-rules")).to_contain_text("1 message has not reached Pager.")
        other = context.new_page()
        other.goto("/p/default/settings/notifications/")
        other.get_by_role("button", name="Try again now").click()
        expect(page.locator("#failing-rules")).to_be_hidden()
