"""A watched process's heartbeat keeps its traces from being taken for silent."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from handoffs.ingest.trace_heartbeats import store_heartbeats
from handoffs.ingest.traces import end_silent_traces
from handoffs.models import Project, TraceRow
from tests.support.server import PATIENCE, eventually
from tests.support.starts import TRACE, started

BEAT = {"traceIds": [TRACE]}


def pass_time(clock, seconds, beat=lambda: None):
    for _ in range(seconds // 5):
        beat()
        store_heartbeats(clock.now())
        clock.advance(5)
        end_silent_traces(clock.now())


def findings(api):
    [packet] = api.items(f"runs/{TRACE}/packets")
    return [each["code"] for each in packet["findings"]]


def test_an_agent_is_stalled_only_once_the_heartbeat_stops(api, clock):
    app = api()
    app.post("/v1/traces", started("writer"))

    pass_time(clock, 60, lambda: app.post("/v1/heartbeat", BEAT))
    assert findings(app) == []

    pass_time(clock, 25)
    assert findings(app) == ["stalled"]


def test_another_projects_heartbeat_keeps_nothing_alive(api, clock):
    app, stranger = api(), api(project=Project.objects.create(name="other"))
    app.post("/v1/traces", started("writer"))

    pass_time(clock, 35, lambda: stranger.post("/v1/heartbeat", BEAT))

    assert findings(app) == ["stalled"]


def test_a_token_that_is_revoked_meanwhile_keeps_nothing_alive(api, project, clock):
    app = api()
    app.post("/v1/traces", started("writer"))
    due = TraceRow.objects.get().silent_at
    app.post("/v1/heartbeat", BEAT)

    project.tokens.update(revoked_at=project.created_at)
    clock.advance(10)
    store_heartbeats(clock.now())

    assert TraceRow.objects.get().silent_at == due


@pytest.mark.parametrize(
    ("token", "body", "status"),
    [
        ({}, {"traceIds": []}, 200),
        ({"role": "viewer"}, BEAT, 403),
        ({"agent": "writer"}, BEAT, 403),
        ({}, {"traceIds": ["writer"]}, 422),
        ({}, {"traceIds": [TRACE] * 10_001}, 422),
    ],
)
def test_who_may_send_what(api, token, body, status):
    assert api(**token).post("/v1/heartbeat", body).status_code == status


def test_a_served_token_that_is_known_still_gets_its_errors_and_can_be_revoked(server):
    project, app = server.new_project()
    assert [app.post("/v1/heartbeat", BEAT).status_code for _ in range(2)] == [204, 204]
    assert app.post("/v1/heartbeat", b"{").json()["code"] == "invalid_json"
    assert app.get("/v1/heartbeat").status_code == 405
    assert app.post("/v1/heartbeat", {"traceIds": []}).json() == {"page": f"/p/{project}/"}

    server.run("token", "revoke", "--project", project, "admin")

    eventually(lambda: app.post("/v1/heartbeat", BEAT).status_code == 401)


def test_a_connection_that_repeats_a_heartbeat_still_has_each_request_checked(server):
    project, app = server.new_project()
    line = HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)

    def beat(body=BEAT, token=app.token):
        line.request("POST", "/v1/heartbeat", json.dumps(body), {"Authorization": f"Bearer {token}"})
        reply = line.getresponse()
        reply.read()
        return reply.status

    with closing(line):
        assert [beat() for _ in range(4)] == [204] * 4
        assert [beat({"traceIds": ["z" * 32]}), beat(), beat()] == [422, 204, 204]
        assert [beat(token="wrong"), beat(), beat()] == [401, 204, 204]

        server.run("token", "revoke", "--project", project, "admin")

        eventually(lambda: beat() == 401)
