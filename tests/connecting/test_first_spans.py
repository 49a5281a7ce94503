"""What the runs list and a framework's page say about the first spans."""

import pytest

from dashboard.connecting.frameworks import FRAMEWORKS
from tests.support.server import ROOT
from tests.support.starts import TRACE, agent, ended, started

PAGES = ["/p/support/", "/p/support/connect/langgraph/"]
NO_CONTENT = "not what they were given or said"


def send_recording(api, name):
    body = (ROOT / f"tests/data/apps/{name}.pb.gz").read_bytes()
    headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
    assert api.post("/v1/traces", body, headers).status_code == 200


@pytest.mark.parametrize("key", FRAMEWORKS)
def test_each_framework_is_offered_and_has_lines_to_paste(signed_in, key):
    viewer, path = signed_in("viewer"), f"/p/support/connect/{key}/"

    page = viewer.get(path).text

    assert path in viewer.get("/p/support/").text
    assert 'id="paste-run"' in page and "Waiting for the first span" in page
    assert "Make a token" not in page


@pytest.mark.parametrize("path", PAGES)
@pytest.mark.parametrize(
    ("attributes", "reason"),
    [({}, "None of them is an agent"), ({"gen_ai.operation.name": "chat"}, "Model calls are traced, but not")],
)
def test_spans_with_no_agent_are_explained(api, signed_in, path, attributes, reason):
    api().post("/v1/traces", ended("GET /<b>", attributes))

    page = signed_in().get(path).text

    assert "they show no agent" in page and reason in page
    assert "/<b>" not in page


def test_the_page_lists_a_trace_with_no_agent_only_when_asked(api, agents, signed_in):
    app, viewer, row = api(), signed_in(), f'data-run="{TRACE}"'
    app.post("/v1/traces", ended("GET /health"))
    assert "Watch an app as it runs" in viewer.get("/p/support/").text
    assert row in viewer.get("/p/support/?show=no-agent").text

    agents.hand_off()

    page = viewer.get("/p/support/").text
    assert row not in page and "they show no agent" not in page and "show=no-agent" in page
    assert row in viewer.get(f"/p/support/?q={TRACE}").text
    assert TRACE in [run["runId"] for run in app.items("runs")]


@pytest.mark.parametrize("path", PAGES)
@pytest.mark.parametrize(
    ("recording", "setting"),
    [
        ("google_adk/transfer_and_return", "CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"),
        ("agent_framework/sequential", "ENABLE_SENSITIVE_DATA"),
    ],
)
def test_spans_with_no_content_name_their_frameworks_setting(api, signed_in, clock, path, recording, setting):
    app, viewer = api(), signed_in()
    send_recording(app, recording)
    page = viewer.get(path).text
    assert NO_CONTENT in page and setting in page

    clock.advance(1)
    send_recording(app, f"{recording}.content")

    assert NO_CONTENT not in viewer.get(path).text


def test_an_agent_that_has_only_started_lacks_nothing_yet(api, signed_in):
    app, viewer = api(), signed_in()
    app.post("/v1/traces", started("writer"))
    page = viewer.get(PAGES[1]).text
    assert "Spans have arrived" in page and NO_CONTENT not in page

    app.post("/v1/traces", ended("writer", agent("writer")))

    assert NO_CONTENT in viewer.get(PAGES[1]).text
