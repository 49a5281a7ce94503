"""Several servers behave as one."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.operations.team import Follower, Load, Team, inbox_socket, metric, shows, through
from tests.support.agents import Agents
from tests.support.server import eventually
from tests.support.services import query


@pytest.fixture(scope="module")
def team(postgres, tmp_path_factory):
    made = Team(postgres, tmp_path_factory.mktemp("team"))
    yield made
    made.kill()


@pytest.fixture(scope="module")
def servers(team):
    return team.servers(2, empty=True, TRANSOM_DATABASE_CONNECTIONS="6")


@pytest.fixture(scope="module")
def endpoints(servers):
    return [through(server, servers[0].api("admin")) for server in servers]


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def send_each(endpoints, batches):
    return at_once([lambda d=endpoints[i % 2], b=batch: d.post("events", b).json() for i, batch in enumerate(batches)])


def test_servers_that_start_together_make_one_admin_and_one_token(team, servers):
    assert query(team.database, "SELECT count(*) FROM auth_user") == [(1,)]
    assert sum("Bearer trn_" in server.log.read_text() for server in servers) == 1


def test_an_event_sent_to_all_of_them_counts_once(endpoints):
    story = Agents()
    for _ in range(20):
        story.work(story.hand_off())

    receipts = send_each(endpoints, [story.events] * 8)

    assert sum(each["accepted"] for each in receipts) == 60
    assert sum(each["duplicates"] for each in receipts) == 7 * 60


def test_a_key_has_one_holder(endpoints):
    stories = [Agents() for _ in range(10)]
    packets = [each.hand_off(idempotencyKey="pay-17") for each in stories]

    send_each(endpoints, [each.events for each in stories])

    assert [endpoints[0].read(f"packets/{each}")["duplicateOf"] for each in packets].count(None) == 1


def test_a_deadline_fires_once(endpoints):
    story = Agents()
    for _ in range(100):
        story.hand_off(ackTimeoutMs=300)
    endpoints[0].post("events", story.events)

    eventually(
        lambda: {each["delivery"] for each in endpoints[1].items(f"runs/{story.run}/packets")} == {"unacknowledged"}
    )

    assert [each["event"] for each in endpoints[1].items(f"runs/{story.run}/events")].count("packet.overdue") == 100


def test_one_decision_wins(endpoints):
    escalation = Agents(endpoints[0]).escalate()

    replies = at_once([lambda endpoint=endpoint: endpoint.decide(escalation, "approve") for endpoint in endpoints * 4])

    assert sorted(each.status_code for each in replies) == [200] + [409] * 7


def test_a_decision_on_one_wakes_an_agent_and_a_page_on_the_other(servers, endpoints):
    eventually(lambda: all(metric(each, "transom_redis_up") for each in servers))
    heard = metric(servers[1], "transom_wakeups_received_total")
    with servers[1].socket(endpoints[1]) as agent, inbox_socket(servers[1], signed_in_at=servers[0])() as page:
        escalation = Agents(endpoints[0]).escalate()
        shows(page, escalation)
        agent.send(json.dumps({"watch": [escalation]}))

        endpoints[0].decide(escalation, "approve")

        assert json.loads(agent.recv(60))["state"] == "approved"
    assert metric(servers[1], "transom_wakeups_received_total") > heard


def test_a_reader_that_follows_the_log_skips_nothing(servers, endpoints):
    follower = Follower(endpoints[0])
    with Load(servers, endpoints[0]) as load:
        eventually(lambda: follower.read_on() and len(load.receipted) > 500)
    while follower.read_on():
        pass

    assert set(load.receipted) <= {each["eventId"] for each in follower.events}
    assert [each["seq"] for each in follower.events] == list(range(1, len(follower.events) + 1))


def test_more_waiting_agents_than_connections_are_all_answered(endpoints):
    escalation = Agents(endpoints[0]).escalate()
    with ThreadPoolExecutor(40) as pool:
        waits = [pool.submit(endpoints[1].get, f"escalations/{escalation}?wait=60") for _ in range(40)]
        time.sleep(1)

        assert endpoints[1].decide(escalation, "approve").status_code == 200

    assert {each.result().json()["state"] for each in waits} == {"approved"}


def test_senders_stuck_on_one_projects_lock_do_not_hold_up_another_project(team, servers, endpoints):
    name, stuck = servers[0].new_project()
    stuck.read("runs")
    stories = [Agents() for _ in range(12)]
    for story in stories:
        story.hand_off()
    with ThreadPoolExecutor(12) as pool, psycopg.connect(team.database) as holder:
        holder.execute("SELECT 1 FROM handoffs_project WHERE name = %s FOR UPDATE", [name])
        sent = [pool.submit(stuck.post, "events", story.events) for story in stories]
        eventually(lambda: metric(servers[0], "transom_queued_bytes"))

        assert endpoints[0].decide(Agents(endpoints[0]).escalate(), "approve").status_code == 200
        assert not any(each.done() for each in sent)

    assert {each.result().status_code for each in sent} == {200}
