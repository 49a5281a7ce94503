import re
from types import SimpleNamespace

import pytest

from handoffs.ingest.traces import end_silent_traces
from tests.runs.test_run_page import words
from tests.support.starts import TRACE, agent, ended, started
from tests.support.traced import TracedAgents


@pytest.fixture
def viewer(signed_in, clock):
    return signed_in("viewer")


def status(viewer, agents):
    """Its state and the moment that its age counts from, which the list and the page must agree on."""
    pages = [viewer.get(path).text for path in ("/p/support/", f"/p/support/runs/{agents.run}/")]
    listed, shown = (
        re.search(r'data-status="([\w ]+)"[^<]*</span>\s*(for <time [^>]*>|in \S+ \w+)?', each) for each in pages
    )
    assert listed.groups() == shown.groups()
    return shown[1]


def test_a_run_has_one_state_in_the_list_and_on_its_page(agents, viewer, clock):
    packet = agents.hand_off(timeoutMs=600_000)
    agents.acknowledge(packet)
    seen = [status(viewer, agents)]
    for seconds in (200, 200, 300):
        clock.advance(seconds)
        seen.append(status(viewer, agents))
    agents.escalate()
    seen.append(status(viewer, agents))

    assert seen == ["running", "running", "quiet", "stalled", "waiting"]


def test_traced_work_is_running_until_it_stalls_or_ends(api, project, viewer, clock):
    traced = TracedAgents(api(), project)
    packet = traced.hand_off()
    traced.acknowledge(packet)
    clock.moment += 3_600_000_000
    assert status(viewer, traced) == "running"

    traced.end(packet)
    traced.send("run.finished")

    assert status(viewer, traced) == "finished"


def test_the_floor_plan_says_which_call_an_agent_is_in_and_for_how_long(agents, viewer, clock):
    def seat():
        return re.search(r'data-agent="coder".*?</g>', viewer.get(f"/p/support/runs/{agents.run}/").text, re.DOTALL)[0]

    clock.advance(1)
    packet = agents.hand_off(objective="Fix the build")
    agents.acknowledge(packet)
    agents.send("model.started", packet, callId="a", model="gpt-4o-mini")
    clock.advance(72)
    assert re.findall(">([^<]+)<", seat().replace("\n", "").replace("  ", "")) == [
        "1:10",
        "coder",
        "Calling gpt-4o-mini",
    ]

    agents.send("model.called", packet, callId="a", model="gpt-4o-mini")

    assert "coder: Fix the build 1:11" in words(viewer.get(f"/p/support/runs/{agents.run}/"))


def fall_silent(client, clock, spans):
    assert client.post("/v1/traces", spans).status_code == 200
    for _ in range(8):
        clock.advance(5)
        end_silent_traces(clock.now())


def test_a_killed_run_is_stalled_and_its_banner_says_so_once(api, viewer, clock):
    fall_silent(api(), clock, started("writer"))

    assert status(viewer, SimpleNamespace(run=TRACE)) == "stalled"
    page = viewer.get(f"/p/support/runs/{TRACE}/")
    assert "and stalled: nothing heard for 25 s" in words(page)
    assert "data-running" not in page.text


def test_a_trace_that_falls_silent_with_no_open_work_is_no_all_clear(api, viewer, clock, settings):
    settings.TRANSOM_SILENT_TRACE_SECONDS = 10
    fall_silent(api(), clock, ended("writer", agent("writer"), parentSpanId="09" * 8))

    page = words(viewer.get(f"/p/support/runs/{TRACE}/"))
    assert status(viewer, SimpleNamespace(run=TRACE)) == "never ended"
    assert "Outcome unknown" in page and "No trouble found" not in page


@pytest.mark.parametrize("attributes", [agent("writer"), {}], ids=["an agent", "no agent"])
def test_a_trace_that_ended_in_an_error_has_failed(api, viewer, attributes):
    api().post("/v1/traces", ended("writer", attributes, status={"code": 2, "message": "KeyError: 'draft'"}))

    page = viewer.get(f"/p/support/runs/{TRACE}/")
    listed = viewer.get("/p/support/" if attributes else "/p/support/?show=no-agent")
    assert all('is-failed" data-status="failed"' in each.text for each in (page, listed))
    assert "The trace ended in an error: KeyError: 'draft'" in words(page)


def test_a_run_that_ends_broken_is_no_success_unless_it_recovered(agents, viewer):
    agents.work(failed := agents.hand_off(), "failed")
    agents.send("run.finished")
    assert status(viewer, agents) == "finished with errors"

    agents.work(agents.hand_off(meta={"retryOf": failed}))
    agents.send("run.finished")

    assert status(viewer, agents) == "finished"


def test_a_trace_that_ctrl_c_ended_is_cancelled(api, viewer):
    raised = {
        "name": "exception",
        "attributes": [{"key": "exception.type", "value": {"stringValue": "KeyboardInterrupt"}}],
    }
    api().post("/v1/traces", ended("writer", agent("writer"), status={"code": 2}, events=[raised]))

    assert status(viewer, SimpleNamespace(run=TRACE)) == "cancelled"
    assert "No trouble found" not in words(viewer.get(f"/p/support/runs/{TRACE}/"))
