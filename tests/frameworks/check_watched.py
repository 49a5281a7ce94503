"""Under `transom-watch`, an app with no tracing code is shown truly during each of its model calls, and at its end."""

import json
import os
import re
import subprocess
from urllib.parse import quote

import pytest
from apps import EXPECTED, declared
from environments import DEFAULT, HERE, install_client, python_for
from live import Shown

STORIES = {
    "langgraph": [
        "pipeline",
        "diamond",
        "subgraph_as_a_node",
        "supervisor_that_comes_back",
        "three_turns_on_one_thread",
    ],
    "openai_agents": ["handoff_and_return", "nested_delegates", "pipeline_in_a_session"],
    "pydantic_ai": ["nested_delegation", "three_turns"],
    "autogen": ["custom_handoffs", "round_robin"],
    "google_adk": ["transfer_and_return", "workflow_agents"],
    "crewai": ["explicit_context", "coworkers"],
    "strands": ["swarm_comes_back", "agents_as_tools"],
    "agent_framework": ["sequential", "agents_as_tools"],
    "smolagents": ["nested_managers"],
}
CONTENT = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY", "ENABLE_SENSITIVE_DATA": "true"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    install_client(folder)
    return folder


@pytest.fixture
def token(transom):
    return transom.new_token()


@pytest.fixture
def launch(transom, token, client):
    def launch(framework, *arguments):
        python = python_for(declared(framework, "REQUIREMENTS", DEFAULT))
        variables = {"TRANSOM_URL": f"http://127.0.0.1:{transom.port}", "TRANSOM_TOKEN": token, "NO_PROXY": "127.0.0.1"}
        variables |= {"PYTHONPATH": str(client), **CONTENT, **declared(framework, "VARIABLES", {})}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [python, client / "bin/transom-watch", python, *arguments]
        return subprocess.Popen(command, env=os.environ | variables, **pipes)

    return launch


def moments(api, app):
    """What is shown during each model call of a story, with None, and then at its end, with its outcome."""

    def items(path):
        return api.get(f"/api/v1/{path}", params={"limit": 1000}).raise_for_status().json()["items"]

    earlier, outcome = {run["runId"] for run in items("runs")}, None
    while outcome is None:
        outcome = json.loads(app.stdout.readline())
        runs = [run for run in items("runs") if run["runId"] not in earlier]
        packets = [packet for run in runs for packet in items(f"runs/{quote(run['runId'], safe='')}/packets")]
        yield Shown(runs, packets), outcome
        print(file=app.stdin, flush=True)


@pytest.mark.parametrize("framework", STORIES)
def test_watched(transom, token, launch, framework):
    stories = STORIES[framework]
    with (
        transom.client(Authorization=f"Bearer {token}") as api,
        launch(framework, HERE / "play_watched.py", framework, *stories) as app,
    ):
        played = {story: list(moments(api, app)) for story in stories}

    for story, (*during, (end, outcome)) in played.items():
        truth = EXPECTED[framework][story]["packets"]
        assert (outcome["error"], end.lines, end.findings) == (None, sorted(truth), [])
        assert during
        for shown, _ in during:
            assert any(line.endswith(": running") for line in shown.lines), (story, shown.lines)
            assert {re.sub(": (running|awaiting)$", "", line) for line in shown.lines} <= set(truth), story
            assert shown.findings == []
            assert {each["runId"] for each in shown.packets} <= {each["runId"] for each in end.packets}, story


def test_the_claude_agent_sdk_is_instrumented(launch):
    """Its stories run where no Transom can be reached."""
    code = "from claude_agent_sdk import query; print(type(query).__name__)"

    assert launch("claude_agent_sdk", "-c", code).communicate()[0] == "FunctionWrapper\n"
