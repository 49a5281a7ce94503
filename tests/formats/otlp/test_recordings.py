"""What real frameworks sent, against what their apps really did."""

import json
import random
import tomllib
from collections import Counter

import pytest

from tests.formats.otlp.memory import APPS, CAPTURES, DATA, Memory, in_batches, spans

EXPECTED = tomllib.loads((DATA / "apps/expected.toml").read_text())


def edges(handoffs):
    return Counter((each["source"], each["target"]) for each in handoffs)


@pytest.mark.parametrize("name", CAPTURES)
def test_a_capture_shows_what_its_app_did(name):
    truth = json.loads((DATA / "captures" / name / "expected.json").read_text())

    packets = Memory(spans(name)).packets

    drawn = Counter((packet.terms.source, packet.terms.target) for packet in packets)
    stated = edges(each for each in truth["handoffs"] if each["kind"] != "return")
    assert not stated - drawn
    assert all(source == "user" and target in truth["agents"] for source, target in drawn - stated)
    assert {packet.terms.target for packet in packets if packet.state.status == "failed"} == set(truth["failed_agents"])
    lost = [(each.terms.source, each.terms.target) for each in packets if each.state.delivery != "acknowledged"]
    assert lost == list(edges(truth.get("unanswered_handoffs", [])))
    assert {finding.code for packet in packets for finding in packet.state.findings} <= {"failed", "unacknowledged"}


def test_every_app_has_a_recording():
    assert {f"{framework}.{story}" for framework, stories in EXPECTED.items() for story in stories} <= set(APPS)


@pytest.mark.parametrize("name", APPS)
def test_a_recording_shows_what_its_app_did(name):
    framework, story = name.split(".")
    assert sorted(Memory(spans(name)).lines) == sorted(EXPECTED[framework.partition("-")[0]][story])


@pytest.mark.parametrize("name", CAPTURES + APPS)
def test_any_split_and_order_gives_the_same_events(name):
    records, chance = spans(name), random.Random(name)
    whole = Memory(records).events

    assert Memory(*in_batches(records, 1)).events == whole
    assert Memory(*in_batches(records[::-1], 1)).events == whole
    for size in (1, 3, 10):
        assert Memory(*in_batches(chance.sample(records, len(records)), size)).events == whole


@pytest.mark.parametrize("name", CAPTURES)
def test_nothing_is_wrongly_lost_or_failed_while_spans_are_still_coming(name):
    def troubles(memory):
        return {line for line in memory.lines if line.endswith(("unacknowledged", "failed"))}

    memory, at_the_end = Memory(), troubles(Memory(spans(name)))
    for record in spans(name):
        memory.send([record])
        assert {line.split("> ")[1] for line in troubles(memory)} <= {line.split("> ")[1] for line in at_the_end}


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("autogen", ["returns-desk: Return order A-19."]),
        ("google-adk", ["it-helpdesk: ticket-1", "it-helpdesk: ticket-2"]),
        ("google-adk-schema1", ["it-helpdesk: I cannot open payroll.", "it-helpdesk: My VPN is down."]),
        ("langgraph", ["procurement_team: Buy 8 laptops.", "quote_round: Get monitor quotes."]),
        ("pydantic-ai", ["newsroom: Write up the bridge closure."]),
    ],
)
def test_a_conversation_is_one_run_named_after_its_request(name, runs):
    memory = Memory(spans(name))
    assert [event["details"]["name"] for event in memory.told("run.started")] == runs
    assert len(memory.told("run.finished")) == len({event["runId"] for event in memory.events}) == len(runs)


def test_the_conversation_has_each_question_and_answer_once():
    said = Memory(spans("langgraph.swarm_over_two_turns")).told("message.posted")
    assert [(event["actor"], event["details"]["text"]) for event in said] == [
        ("user", "A room in Porto, please."),
        ("hotel_agent", "Booked the Astoria."),
        ("user", "Now move my flight."),
        ("flight_agent", "Moved to Friday."),
    ]


@pytest.mark.parametrize(
    ("name", "target", "objective"),
    [
        ("openai_agents.custom_handoff_and_parallel_delegates", "Duty Nurse", "Sprained ankle"),
        ("langgraph.own_handoff_tool", "visas", "Check the rules for Peru"),
        ("autogen.custom_handoffs", "Stacks", "Fetch Middlemarch."),
        ("autogen.agents_and_teams_as_tools", "Catalogue", "Middlemarch"),
        ("google_adk-content.workflow_agents", "checks", "Service my car."),
        ("pydantic-ai", "fact_checker", "It closes in May."),
    ],
)
def test_the_objective_is_what_the_target_was_asked(name, target, objective):
    assert [each.terms.objective for each in Memory(spans(name)).packets if each.terms.target == target] == [objective]


@pytest.mark.parametrize(
    ("name", "waiting"),
    [
        ("langgraph", ["purchaser"]),
        ("pydantic-ai", ["editor"]),
        ("google-adk-content", ["access_admin"]),
        ("openai-agents", ["Refund Agent"]),
        ("langgraph.delegate_that_pauses", ["booker", "cashier"]),
    ],
)
def test_a_pause_for_a_person_leaves_the_run_open(name, waiting):
    records = spans(name)
    memory = Memory([record for record in records if record.group == records[0].group])

    assert [each.terms.target for each in memory.packets if each.state.status == "waiting_on_tool"] == waiting
    assert memory.told("run.finished") == []


def test_a_send_is_a_handoff_even_when_outputs_are_hidden():
    records = spans("langgraph.map_reduce")
    for record in records:
        record.body["attributes"]["output.value"] = "__REDACTED__"
    assert Memory(records).lines.count("plan -> quote") == 3


def test_autogen_without_its_runtime_spans_still_shows_stock_handoffs():
    records = [record for record in spans("autogen") if not record.body["name"].startswith("autogen ")]
    assert Memory(records).lines[:4] == [
        "user -> front_desk",
        "front_desk -> warehouse",
        "warehouse -> front_desk",
        "front_desk -> refunds: failed",
    ]


def test_a_send_to_a_node_with_an_apostrophe_invents_no_agent():
    records = spans("langgraph.map_reduce")
    for record in records:
        attributes = record.body["attributes"]
        if "Send(node='quote'" in (output := attributes.get("output.value", "")):
            attributes["output.value"] = output.replace("node='quote'", 'node=\\"Al\'s\\"')
    assert {packet.terms.target for packet in Memory(records).packets} - {"Al's"} == {
        packet.terms.target for packet in Memory(spans("langgraph.map_reduce")).packets
    }
