"""Fixtures for the browser tests. They are named apart from those that work in this process."""

import pytest

from tests.support.agents import Agents


@pytest.fixture(scope="module")
def team(server):
    name, admin = server.new_project()
    return name, admin, server.api("agent", name)


@pytest.fixture
def admin(team):
    return team[1]


@pytest.fixture
def askers(team, admin):
    yield Agents(team[2])
    for rule in admin.items("approval-rules"):
        admin.request("DELETE", f"approval-rules/{rule['name']}")
    for each in admin.items("escalations?state=open"):
        Agents(admin, each["runId"]).send("escalation.withdrawn", escalationId=each["escalationId"])


@pytest.fixture
def visit(page, team):
    def go(path="inbox/"):
        page.goto(f"/p/{team[0]}/{path}")
        page.locator('html[data-live="live"]').wait_for(state="attached")

    return go
