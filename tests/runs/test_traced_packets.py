"""What the pages, the figures and the training data make of packets that were inferred from spans."""

import gzip
import json
import re

import pytest

from handoffs.protocol.contracts import Contract
from handoffs.queries import recent_packets
from handoffs.queries.training import training_lines
from tests.runs.test_packet_view import marked, opened
from tests.runs.test_run_page import words
from tests.support.server import ROOT
from tests.support.traced import TracedAgents

SOURCES = {"route": {"source": "*", "target": "writer"}, "payloadSchema": {"required": ["sources"]}}


@pytest.fixture
def viewer(signed_in, clock):
    return signed_in("viewer")


@pytest.fixture
def traced(api, project, clock):
    return TracedAgents(api(), project)


def run_page(viewer, agents):
    return viewer.get(f"/p/support/runs/{agents.run}/")


def test_a_guess_is_drawn_and_named_as_one(traced, viewer):
    stated = traced.hand_off("user", "planner")
    by_order = traced.hand_off("planner", "writer", basis="order")
    open_source = traced.hand_off("writer", "critic", basis="data", possibleSources=["writer", "editor"])

    page = run_page(viewer, traced).text

    assert [len(re.findall(f'class="{each} is-\\w+ guessed', page)) for each in ("arrow", "bar")] == [2, 2]
    assert page.count(">guess</span>") == 2
    assert "The trace states this handoff" in words(opened(viewer, stated))
    assert "Only the order shows this handoff" in words(opened(viewer, by_order))
    assert "one or more of writer, editor" in words(opened(viewer, open_source)).replace(" ,", ",")


def test_the_work_after_a_fan_in_is_counted_once(traced, viewer, api, project):
    work = traced.hand_off("left", "writer", payload={"a": 1})
    branch = traced.hand_off("right", "writer", payload={"a": 1}, joins=work)
    traced.work(work, output="The report", resultSummary="Wrote it")
    traced.work(branch)
    for packet in (work, branch):
        api("approver").post(f"packets/{packet}/verdict", {"verdict": "PASS"})

    figures = traced.api.read("figures")

    assert (figures["sent"], figures["acknowledged"], figures["completed"]) == (2, 2, 1)
    assert [json.loads(line)["packetId"] for line in "".join(training_lines(project.pk, "sft")).splitlines()] == [work]
    assert "with its calls and its result, is on left → writer" in words(opened(viewer, branch))
    assert "writer: Wrote it" in words(run_page(viewer, traced))


def test_nothing_judges_or_learns_from_what_was_not_recorded(traced, viewer, api, project):
    whole = traced.hand_off("researcher", "writer", payload={"sources": ["doc-7"]})
    traced.work(whole, output={"draft": "Sales rose"})
    hidden = traced.hand_off("researcher", "writer", payload='{"sour', notRecorded=["payload"])
    traced.work(hidden, notRecorded=["output"])
    for packet in (whole, hidden):
        api("approver").post(f"packets/{packet}/verdict", {"verdict": "PASS"})

    draft = recent_packets.draft(project.pk, "researcher", "writer").body()
    trial = recent_packets.try_on_history(project.pk, Contract("c", 1, draft | SOURCES))

    assert (draft["payloadSchema"]["required"], draft["outputSchema"]["required"]) == (["sources"], ["draft"])
    assert (trial.tried, trial.not_recorded, trial.catches) == (2, 1, [])
    assert "".join(training_lines(project.pk, "labelled")).count("\n") == 1
    page = words(opened(viewer, hidden))
    assert "Only this part of the payload was recorded" in page
    assert "The output was not recorded. How to record it" in page


def test_a_trial_only_flags_what_was_inferred(traced, viewer):
    traced.work(traced.hand_off("researcher", "writer", payload={"sources": []}))
    traced.work(traced.hand_off("researcher", "writer", payload={}))
    contract = {"name": "c", "version": 1, "onViolation": "reject", "requireApproval": True, **SOURCES}

    page = words(viewer.post("/p/support/contract-draft/", {"text": json.dumps(contract)}))

    assert "It would have flagged 1 of the last 2 handoffs" in page
    assert "only ever flagged" in page


def test_compare_does_not_take_what_was_not_recorded_for_a_difference(traced, viewer, api, project):
    other = TracedAgents(api(), project)
    traced.work(traced.hand_off(payload={"a": 1}), output=2)
    other.work(other.hand_off(notRecorded=["payload"]), notRecorded=["output"])

    page = words(viewer.get(f"/p/support/runs/{traced.run}/compare/?with={other.run}"))

    assert "carried the same, as far as the traces recorded it" in page


@pytest.mark.parametrize(
    ("contract", "given"),
    [
        (None, "a handoff with unchecked input"),
        ({"route": SOURCES["route"], "timeoutMs": 60_000}, "a handoff with unchecked input"),
        (SOURCES, "a sound handoff"),
    ],
)
def test_a_handoff_is_sound_only_after_a_check(traced, viewer, api, contract, given):
    if contract:
        api("admin").put_contract("sources", **contract)
    traced.work(traced.hand_off("researcher", "writer", payload={"sources": []}), "failed", errorMessage="Out of ink")

    assert f"writer was given {given}" in words(run_page(viewer, traced))


@pytest.mark.parametrize(
    ("error", "fields", "pointed_out"),
    [
        ("KeyError: 'sources'", {"payload": {"topic": "sales"}}, True),
        ("1 validation error for State\nsources\n  Field required", {"payload": {}}, True),
        ("write() missing 1 required positional argument: 'sources'", {"payload": {}}, True),
        ("KeyError: 'sources'", {"payload": {"notes": [{"sources": []}]}}, False),
        ("KeyError: 'sources'", {"notRecorded": ["payload"]}, False),
        ("The model 'sources' is overloaded", {"payload": {}}, False),
    ],
)
def test_a_key_that_the_failure_names_and_the_payload_lacks_is_pointed_out(traced, viewer, error, fields, pointed_out):
    packet = traced.hand_off("researcher", "writer", **fields)
    traced.work(packet, "failed", errorMessage=error)

    page = opened(viewer, packet)

    assert ("The payload has no sources" in words(page)) == pointed_out
    assert ("sources is missing" in marked(page.text)) == pointed_out
    assert ("it was given has no sources" in words(run_page(viewer, traced))) == pointed_out


def test_sections_with_nothing_to_say_share_a_line(traced, viewer):
    packet = traced.hand_off(payload={"a": 1})
    traced.work(packet, output="Done")

    page = opened(viewer, packet)

    assert re.findall("<h3>(.*?)</h3>", page.text) == ["Passed", "Result", "Raw events"]
    assert "Taken by coder." in words(page) and "shared documents" not in words(page)


def test_a_recorded_loop_is_named_and_leads_to_its_prompts_and_their_cost(api, viewer):
    agent = api()
    spans = gzip.decompress((ROOT / "tests/data/apps/langgraph/loop_with_changing_state.pb.gz").read_bytes())
    agent.post("/v1/traces", spans, {"Content-Type": "application/x-protobuf"})
    (run,) = agent.items("runs")
    packet = run["firstBreak"]["packetId"]
    (call,) = agent.items(f"packets/{packet}/calls")

    page = words(viewer.get(f"/p/support/runs/{run['runId']}/", {"packet": packet}))

    assert "was caught in a loop" in page
    assert f"Prompt {call['input'][0]['role']} {call['input'][0]['content']}" in page
    assert f"{call['usage']['tokens']} tokens · estimated cost $" in page


def test_a_bad_payload_leads_to_the_calls_of_its_sender(agents, viewer, api):
    api("admin").put_contract("sources", **SOURCES)
    searching, reading = agents.hand_off("user", "researcher"), agents.hand_off("user", "reader")
    agents.send("model.called", searching, "researcher", model="gpt-4.1")

    def link_from(source, payload, **ties):
        page = opened(viewer, agents.hand_off(source, "writer", payload=payload, **ties))
        return re.findall(r'packets/([^/]+)/#calls">See the calls of', page.text)

    assert link_from("researcher", {}, consumes=[reading, searching]) == [searching]
    assert link_from("researcher", {}, parentPacketId=searching) == [searching]
    assert link_from("researcher", {"sources": ["doc-7"]}, consumes=[searching]) == []
    assert link_from("reader", {}, consumes=[reading, searching]) == []
