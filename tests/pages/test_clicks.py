"""No click is lost or counted twice, and a live page hears of what reached another server."""

import pytest
from playwright.sync_api import expect

from tests.support import migrated
from tests.support.agents import Agents
from tests.support.postgres import new_database
from tests.support.services import Redis


@pytest.fixture
def signed_in_to(browser):
    context = browser.new_context()
    context.set_default_timeout(90_000)

    def open_page(server, path):
        page = context.new_page()
        page.goto(server.sign_in_link())
        page.goto(server.url + path)
        return page

    yield open_page
    context.close()


def click_twice(button):
    """The second click comes while the first is on its way."""
    button.evaluate("button => { button.click(); setTimeout(() => button.click(), 5); }")


def test_a_double_click_makes_one_token_and_shows_it(server, page):
    project, _ = server.new_project()
    page.goto(f"/p/{project}/settings/tokens/")
    page.get_by_label("Name", exact=True).fill("billing")

    click_twice(page.get_by_role("button", name="Create"))

    expect(page.locator("#secret")).to_be_visible()
    expect(page.get_by_role("rowheader", name="billing")).to_have_count(1)


def test_a_double_click_deletes_a_run_once(server, page):
    project, api = server.new_project()
    agents = Agents(api)
    agents.hand_off()
    page.goto(f"/p/{project}/runs/{agents.run}/delete/")

    click_twice(page.get_by_role("button", name="Delete"))

    expect(page.locator("main")).to_contain_text(f"The run {agents.run} was deleted")


def test_clicks_while_the_server_restarts_lose_nothing(start_server, signed_in_to):
    server = start_server()
    page = signed_in_to(server, "/p/default/contract-draft/")
    editor = page.get_by_label("The contract, as YAML or JSON")
    editor.fill("name: kept\nversion: 1")
    server.kill()
    expect(page.locator("html")).to_have_attribute("data-away", "")

    page.get_by_role("button", name="Store it").click()
    expect(page.locator("#click-notice")).to_contain_text("Not sent")
    expect(editor).to_have_value("name: kept\nversion: 1")
    page.get_by_role("link", name="Contracts").click()
    expect(page.locator("#click-notice")).to_contain_text("as soon as it is back")
    server.start()

    expect(page.locator("main")).to_contain_text("No contracts yet")


@pytest.fixture
def shared_services(postgres):
    database, redis = new_database(postgres.url), Redis().start()
    migrated.fill_database(postgres.url, database)
    yield {"DATABASE_URL": database, "REDIS_URL": redis.url}
    redis.kill()


def test_a_live_page_on_postgresql_shows_what_another_server_received(shared_services, start_server, signed_in_to):
    one = start_server(**shared_services)
    other = start_server(**shared_services)
    agents = Agents(other.api())
    packet = agents.hand_off()
    page = signed_in_to(one, f"/p/default/runs/{agents.run}/")
    expect(page.locator("#live-status")).to_have_text("Live")

    agents.send("packet.rejected", packet, reason="No template was attached")
    agents.escalate()

    expect(page.locator("#first-break")).to_contain_text("No template was attached")
    expect(page.locator("#inbox-count")).to_have_text("1")


def test_the_tab_takes_the_name_that_a_run_is_given_later(server, page):
    project, api = server.new_project()
    agents = Agents(api)
    agents.hand_off()
    page.goto(f"/p/{project}/runs/{agents.run}/")

    agents.send("run.started", name="Refund request")

    expect(page).to_have_title("Refund request · Transom")
