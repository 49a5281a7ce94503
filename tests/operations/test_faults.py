"""Things break under load, and nothing that had a receipt is lost."""

import json
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed

from tests.operations.team import Load, assert_nothing_lost, inbox_socket, metric, patiently, shows, through
from tests.support.agents import Agents
from tests.support.server import eventually


def test_a_server_is_killed(team):
    doomed, other = team.servers(2)
    api = other.api("admin")
    escalation = Agents(through(doomed, api)).escalate()
    with Load([doomed, other], api, exporter=True) as load:
        doomed.kill()
        load.progress()
        api.decide(escalation, "approve")
        doomed.start()
        load.progress()

    assert load.put_off["unreachable"]
    assert through(doomed, api).read(f"escalations/{escalation}")["state"] == "approved"
    assert_nothing_lost(doomed, load)


def test_a_server_on_sqlite_is_killed_again_and_again(alone):
    server = alone()
    with Load([server], server.api("admin"), padding=9_000, exporter=True) as load:
        for _ in range(2):
            server.kill()
            server.start()
            load.progress(20)

    assert_nothing_lost(server, load)


def test_postgresql_crashes_and_comes_back(team, postgres):
    one, other = team.servers(2)
    api, open_inbox = one.api("admin"), inbox_socket(other)
    escalation = Agents(api).escalate()
    with other.socket(api) as agent, Load([one, other], api, exporter=True) as load:
        agent.send(json.dumps({"watch": [escalation]}))
        postgres.crash()
        try:
            agent.send(json.dumps(Agents().event("run.started")))
            assert json.loads(agent.recv(60))["retryAfter"]
            eventually(lambda: load.put_off["503"])
            assert one.http.get("/healthz").status_code == 503
            page = one.http.get("/p/default/", headers={"Cookie": f"transom_session={'x' * 32}"})
            assert (page.status_code, page.headers["Retry-After"]) == (503, "1")
        finally:
            postgres.start()
        load.progress(100)
        with open_inbox() as page:
            shows(page, escalation)
        patiently(lambda: api.decide(escalation, "approve"))

        assert json.loads(agent.recv(60))["state"] == "approved"
    assert_nothing_lost(other, load)


def test_with_redis_down_ingest_and_approvals_go_on_and_it_is_used_again_when_back(team):
    one, other = team.servers(2)
    team.worker()
    api = one.api("admin")
    eventually(lambda: metric(one, "transom_worker_up"))
    with Load([one, other], api, exporter=True) as load, inbox_socket(other)() as page, other.socket(api) as agent:
        team.redis.kill()
        escalation = Agents(api).escalate()
        agent.send(json.dumps({"watch": [escalation]}))
        shows(page, escalation)
        api.decide(escalation, "approve")
        assert json.loads(agent.recv(60))["state"] == "approved"
        assert one.http.get("/healthz").status_code == 200
        load.progress()
    eventually(lambda: not metric(other, "transom_redis_up") and not metric(one, "transom_worker_up"))

    team.redis.start()

    eventually(lambda: all(metric(each, "transom_redis_up") for each in (one, other)))
    heard = metric(other, "transom_wakeups_received_total")
    Agents(api).hand_off(ackTimeoutMs=0)
    eventually(lambda: metric(other, "transom_wakeups_received_total") > heard)
    eventually(lambda: metric(one, "transom_worker_up"))
    assert not load.put_off
    assert_nothing_lost(other, load)


@pytest.mark.skipif(
    not hasattr(resource, "prlimit"), reason="another process's file size limit can be set only on Linux"
)
def test_sqlite_runs_out_of_room(alone):
    server = alone()
    api = server.api("admin")
    escalation = Agents(api).escalate()
    _, unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    with server.socket(api) as agent, Load([server], api, padding=2_000, exporter=True) as load:
        agent.send(json.dumps({"watch": [escalation]}))
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1_500_000, unlimited))
        eventually(lambda: load.put_off["503"] and load.put_off["frame"])
        eventually(lambda: server.http.get("/healthz").status_code == 503)
        assert api.read(f"escalations/{escalation}")["state"] == "open"
        assert api.post("events", Agents().event("message.posted", text="x" * 4_000_000)).status_code == 503

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))

        load.progress()
        api.decide(escalation, "approve")
        assert json.loads(agent.recv(60))["state"] == "approved"
    assert_nothing_lost(server, load)


def test_a_clean_shutdown_answers_all_that_it_stored_and_releases_those_who_wait(alone):
    server = alone()
    api = server.api("admin")
    escalation = Agents(api).escalate()
    story, receipts = Agents(), 0
    with ThreadPoolExecutor() as pool, server.socket(api) as socket:
        waiting = pool.submit(api.get, f"escalations/{escalation}?wait=60")
        for _ in range(100):
            socket.send(json.dumps([story.event("message.posted", actor="coder", text="Hello") for _ in range(20)]))
        receipts += json.loads(socket.recv(60))["accepted"]

        server.process.send_signal(signal.SIGTERM)

        with pytest.raises(ConnectionClosed) as closed:
            while True:
                receipts += json.loads(socket.recv(60))["accepted"]
    assert closed.value.rcvd.code == 1012
    assert (waiting.result().status_code, waiting.result().headers["Retry-After"]) == (503, "1")
    assert server.process.wait(60) == 0
    assert '"level": "error"' not in server.log.read_text()
    server.start()
    assert api.read(f"runs/{story.run}")["counts"]["events"] == receipts


def test_a_large_import_runs_on_a_worker_and_outlives_it(team):
    (server,) = team.servers(1)
    api, doomed = server.api("admin"), team.worker()
    story = Agents()
    for _ in range(3_000):
        story.work(story.hand_off(payload="x" * 3_000, ackTimeoutMs=0))
    file = "\n".join(map(json.dumps, story.events)).encode()
    eventually(lambda: metric(server, "transom_worker_up"))
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(api.post, "imports?filename=large.jsonl", file)
        eventually(lambda: api.get(f"runs/{story.run}").status_code == 200)
        assert metric(server, "transom_events_stored_total") == 0
        doomed.kill()
        heir = team.worker()
    receipt = reply.result().json()

    assert (receipt["accepted"] + receipt["duplicates"], receipt["runIds"]) == (9_000, [story.run])
    assert api.read(f"runs/{story.run}")["counts"]["events"] == 9_000
    refused = api.post("imports?filename=noise.bin", b"\x01" * len(file))
    assert refused.json()["code"] in ("unknown_format", "limit_exceeded")
    heir.process.send_signal(signal.SIGTERM)
    assert heir.process.wait(60) == 0
