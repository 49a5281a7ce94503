"""From an empty project to a first run."""

from playwright.sync_api import expect

from tests.support.agents import Api
from tests.support.starts import AS_JSON, ended, started


def test_a_framework_a_token_and_the_first_span(server, page):
    project, _ = server.new_project()
    page.goto(f"/p/{project}/")
    page.get_by_role("link", name="CrewAI").click()
    page.get_by_role("button", name="Make a token").click()
    expect(page.locator("#paste-token")).to_contain_text("trn_")
    lines = page.locator("#paste-token").text_content()
    variables = dict(line.removeprefix("export ").split("=") for line in lines.splitlines())
    app = Api(server.http, variables["TRANSOM_TOKEN"])
    assert variables["TRANSOM_URL"] == server.url

    app.post("/v1/traces", ended("GET /health", trace="cd" * 16), AS_JSON)
    expect(page.locator("#arrival")).to_contain_text("they show no agent")
    app.post("/v1/traces", started("writer"), AS_JSON)
    expect(page.locator("#arrival")).to_contain_text("The latest run has writer")

    expect(page.locator("#paste-token")).to_have_text(lines)
    page.reload()
    expect(page.locator("#paste-token")).not_to_contain_text("trn_")
    page.get_by_role("link", name="Open the run").click()
    expect(page.locator("tr[data-packet]")).to_contain_text("writer")
