from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from dashboard.api import waiting
from handoffs import wakeups
from handoffs.actions.tokens import find_token, revoke_token
from tests.support.agents import Agents
from tests.support.server import eventually


@pytest.fixture
def long_poll(transactional_db, agents, monkeypatch):
    """An open escalation's id, and the future of its agent's wait. No wake-up is ever announced."""
    monkeypatch.setattr(waiting, "_PERIOD", 0.02)
    monkeypatch.setattr(wakeups, "announce", lambda topics: None)
    escalation = agents.escalate()

    def wait():
        try:
            return agents.api.get(f"escalations/{escalation}?wait=60")
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as agent:
        reply = agent.submit(wait)
        eventually(lambda: waiting._projects)
        yield escalation, reply


def test_a_lost_wake_up_only_delays_the_decision(long_poll, api):
    escalation, reply = long_poll
    api("approver").decide(escalation, "approve")
    assert reply.result(30).json()["state"] == "approved"


def test_a_revoked_token_stops_waiting(long_poll, agents):
    revoke_token(find_token(agents.api.token))
    assert long_poll[1].result(30).status_code == 401


def test_of_eight_who_decide_at_once_one_wins_and_the_rest_learn_which(server):
    _, admin = server.new_project()
    escalation = Agents(admin).escalate()
    with ThreadPoolExecutor(8) as people:
        replies = list(people.map(lambda n: admin.decide(escalation, "respond", note=str(n)), range(8)))

    assert sorted(each.status_code for each in replies) == [200] + [409] * 7
    assert len({each.json().get("escalation", each.json())["decision"]["note"] for each in replies}) == 1


def test_a_decision_outlives_the_agent_and_the_server(start_server):
    server = start_server()
    agents, approver = Agents(server.api()), server.api("approver")
    escalation = agents.escalate(proposal={"amount": 900})
    approver.decide(escalation, "approve")
    server.kill()
    server.start()

    assert approver.read(f"escalations/{escalation}")["collected"] is False
    assert agents.escalation(escalation)["decision"]["proposal"] == {"amount": 900}
    assert approver.read(f"escalations/{escalation}")["collected"] is True
