"""What arrives before its deadline counts, however long it then waits in a server."""

import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx

from dashboard.links import link
from tests.operations.team import through
from tests.support.agents import Agents
from tests.support.server import PATIENCE, eventually

ALLOWED_MS = 4_000


def wait_out(began):
    time.sleep(max(0, began + ALLOWED_MS / 1000 + 1 - time.monotonic()))


def test_decisions_and_acknowledgements_that_wait_for_the_database_count_and_late_ones_do_not(alone):
    server = alone()
    agents, approver = Agents(server.api()), server.api("approver")
    with httpx.Client(base_url=server.url, timeout=PATIENCE, trust_env=False) as browser:
        browser.get(server.sign_in_link())
        browser.get(link("inbox", "default")).raise_for_status()
        by_token, by_page, too_late = (agents.escalate(expiresInMs=ALLOWED_MS) for _ in range(3))
        over_http, over_socket, ignored, slow_http, slow_socket = (
            agents.hand_off(ackTimeoutMs=ALLOWED_MS) for _ in range(5)
        )
        began, seqs = time.monotonic(), [each["seq"] for each in agents.api.items("events")]
        form = {"decision": "approve", "seen": seqs[1], "csrfmiddlewaretoken": browser.cookies["transom_csrf"]}
        with (
            server.socket(agents.api) as socket,
            ThreadPoolExecutor(6) as pool,
            closing(sqlite3.connect(server.folder / "data/transom.sqlite3", timeout=PATIENCE)) as database,
        ):
            database.execute("BEGIN IMMEDIATE")
            in_time = pool.submit(approver.decide, by_token, "approve")
            pool.submit(browser.post, link("escalation-decide", "default", by_page), data=form)
            pool.submit(agents.api.post, "events", agents.event("packet.acknowledged", over_http))
            socket.send(json.dumps(agents.event("packet.acknowledged", over_socket)))
            wait_out(began)
            late = [pool.submit(approver.decide, each, "reject") for each in (by_token, too_late)]
            pool.submit(agents.api.post, "events", agents.event("packet.acknowledged", slow_http))
            socket.send(json.dumps(agents.event("packet.acknowledged", slow_socket)))
            time.sleep(0.3)
            database.rollback()
            assert [json.loads(socket.recv(PATIENCE))["accepted"] for _ in range(2)] == [1, 1]

    assert [each.result().status_code for each in (in_time, *late)] == [200, 409, 409]
    states = [agents.escalation(each)["state"] for each in (by_token, by_page, too_late)]
    assert states == ["approved", "approved", "expired"]
    assert all(each["decision"]["at"] < each["expiresAt"] for each in map(agents.escalation, (by_token, by_page)))
    eventually(lambda: agents.findings(ignored) == {"unacknowledged"})
    assert agents.findings(over_http) == agents.findings(over_socket) == set()
    assert agents.findings(slow_http) == agents.findings(slow_socket) == {"late_ack"}


def test_no_server_fires_a_deadline_that_was_met_in_another_and_other_projects_are_not_held_up(team):
    slowed, other = team.servers(2, TRANSOM_RATE_LIMIT="100")
    receiver, sender = slowed.api(), Agents(through(other, slowed.api("admin")))
    elsewhere, chatter = Agents(through(other, slowed.api("agent", "billing"))), Agents()
    with slowed.socket(receiver) as socket:
        packet, forgotten = (each.hand_off(ackTimeoutMs=ALLOWED_MS) for each in (sender, elsewhere))
        socket.send(json.dumps([chatter.event("message.posted", actor="coder") for _ in range(1_500)]))
        socket.send(json.dumps(sender.event("packet.acknowledged", packet)))

        eventually(lambda: elsewhere.findings(forgotten) == {"unacknowledged"})
        assert sender.packet(packet)["delivery"] == "awaiting"
        assert [json.loads(socket.recv(PATIENCE))["accepted"] for _ in range(2)] == [1_500, 1]

    assert (sender.packet(packet)["delivery"], sender.findings(packet)) == ("acknowledged", set())
