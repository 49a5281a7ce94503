"""What real frameworks sent, against what their apps really did."""

import gc
import json
import random
from collections import Counter

import pytest

from handoffs.formats import otlp
from handoffs.formats.otlp.span_facts import SpanFacts
from tests.formats.otlp.memory import APPS, CAPTURES, DATA, TRUTH, Inferred, spans


def edges(handoffs):
    return Counter((each["source"], each["target"]) for each in handoffs)


@pytest.mark.parametrize("name", CAPTURES)
def test_a_capture_shows_what_its_app_did(name):
    truth = json.loads((DATA / "captures" / name / "expected.json").read_text())

    shown = Inferred(spans(name))

    drawn, true = Counter((packet.source, packet.target) for packet in shown.packets), edges(truth["handoffs"])
    assert not true - drawn
    assert all(source == "user" and target in truth["agents"] for source, target in drawn - true)
    assert {packet.target for packet in shown.packets if packet.state.status == "failed"} == set(truth["failed_agents"])
    lost = [(each.source, each.target) for each in shown.packets if each.state.delivery != "acknowledged"]
    assert lost == list(edges(truth.get("unanswered_handoffs", [])))
    assert set(shown.findings) <= {"failed", "unacknowledged", "tainted"}


def test_every_story_has_a_recording():
    stories = {f"{framework}/{story}" for framework, told in TRUTH.items() for story in told}
    assert stories == {name.partition(".")[0] for name in APPS}


@pytest.mark.parametrize("name", APPS)
def test_a_recording_shows_what_its_app_did(name):
    framework, _, rest = name.partition("/")
    story, _, setting = rest.partition(".")
    truth, records = TRUTH[framework][story], spans(name)

    shown = Inferred(records)

    assert Inferred(random.Random(name).sample(records, len(records))).events == shown.events
    if "tokens" in truth and setting not in truth.get("without_tokens", []):
        assert shown.tokens == truth["tokens"]
    if setting in truth.get("unclear", []):
        facts = [line for line, packet in zip(shown.lines, shown.packets, strict=True) if packet.terms.basis != "order"]
        assert facts and not Counter(facts) - Counter(truth["packets"])
        return
    assert sorted(shown.lines) == sorted(truth["packets"])
    assert sum(bool(run.packets) for run in shown.runs.values()) == truth.get("runs", 1)
    if wanted := truth.get("first_break"):
        assert shown.first_breaks in [[each] for each in ([wanted] if isinstance(wanted, str) else wanted)]
    else:
        assert shown.findings == []


@pytest.mark.parametrize("name", CAPTURES + APPS[::5])
def test_nothing_is_wrongly_lost_or_failed_while_spans_are_still_coming(name):
    def troubles(records):
        return {line.split("> ")[1] for line in Inferred(records).lines if line.endswith(("unacknowledged", "failed"))}

    records = sorted(spans(name), key=lambda record: record.body["end"])
    at_the_end = troubles(records)
    # An attempt that fails is shown as failed until the retry comes.
    may_retry = any(record.body.get("failed") for record in records)
    for count in range(1, len(records), 1 + len(records) // 12):
        wrong = troubles(records[:count]) - at_the_end
        assert not {line for line in wrong if line.endswith("unacknowledged") or not may_retry}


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
    shown = Inferred(spans(name))
    assert [event["details"]["name"] for event in shown.told("run.started")] == runs
    assert [run.finished for run in shown.runs.values()] == [True] * len(runs)


def test_the_conversation_has_each_question_and_answer_once():
    said = Inferred(spans("langgraph/swarm_over_two_turns")).told("message.posted")
    assert [(event["actor"], event["details"]["text"]) for event in said] == [
        ("user", "A room in Porto, please."),
        ("hotel_agent", "Booked the Astoria."),
        ("user", "Now move my flight."),
        ("flight_agent", "Moved to Friday."),
    ]


@pytest.mark.parametrize(
    ("name", "target", "objective"),
    [
        ("openai_agents/custom_handoff_and_parallel_delegates", "Duty Nurse", "Sprained ankle"),
        ("langgraph/own_handoff_tool", "visas", "Check the rules for Peru"),
        ("langgraph/own_handoff_tool.openllmetry", "visas", "Check the rules for Peru"),
        ("langgraph/pipeline", "offer", "A weekend in Faro."),
        ("autogen/custom_handoffs", "Stacks", "Fetch Middlemarch."),
        ("autogen/agents_and_teams_as_tools", "Catalogue", "Middlemarch"),
        ("google_adk/workflow_agents.content", "checks", "Service my car."),
        ("pydantic-ai", "fact_checker", "It closes in May."),
    ],
)
def test_the_objective_is_what_the_target_was_asked(name, target, objective):
    assert [each.objective for each in Inferred(spans(name)).to(target)] == [objective]


@pytest.mark.parametrize("setting", ["", ".openllmetry"])
def test_a_node_is_given_the_state_and_returns_its_update(setting):
    (sent,) = Inferred(spans(f"langgraph/pydantic_state{setting}")).sent("seller")

    assert (sent["payload"]["nights"], sent["basis"]) == (3, "data")
    # OpenInference writes this as a bare string.
    assert sent["result"]["output"] == {"offer": "The whole trip comes to 640 euros."}


def test_a_state_whose_field_is_never_named_is_not_to_be_judged():
    (sent,) = Inferred(spans("langgraph/state_of_one_string")).sent("plan")
    assert (sent["payload"], sent["notRecorded"]) == ("A weekend in Faro.", ["payload"])


def test_spans_without_content_give_packets_that_say_so():
    (sent,) = Inferred(spans("google_adk/graph_workflow")).sent("clerk")
    assert ("payload" in sent, sent["notRecorded"], sent["result"]["notRecorded"]) == (False, ["payload"], ["output"])


def test_a_fan_in_has_its_work_on_one_packet_and_is_consumed_whole():
    shown = Inferred(spans("langgraph/unequal_diamond_with_a_list_join"))

    own, other = sorted(shown.to("offer"), key=lambda each: each.terms.joins is not None)
    assert (other.terms.joins, other.usage, own.usage.tokens) == (own.id, None, 120)
    assert own.terms.consumes == [each.id for each in shown.to(own.source)]


def test_a_source_that_parallel_branches_leave_open_is_said_to_be_a_guess():
    (sent,) = Inferred(spans("langgraph/parallel_chains_that_read_nothing")).sent("seats")
    assert (sent["basis"], sorted(sent["possibleSources"])) == ("order", ["flights", "hotels"])


@pytest.mark.parametrize(
    ("story", "warnings"), [("loop_with_unchanged_state", True), ("loop_with_changing_state", False)]
)
def test_a_loop_that_the_framework_stopped_is_named(story, warnings):
    shown = Inferred(spans(f"langgraph/{story}"))

    (lineage,) = shown.lineages
    assert lineage.first_break.finding.message.startswith("offer and reviews went round in a loop")
    assert (shown.findings.count("handoff_loop") > 1) == warnings


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in APPS
        if name.endswith(
            (
                "/nested_delegation",
                "/handoff_and_return",
                "/pipeline",
                "/pipeline.openllmetry",
                "/coworkers",
                "/swarm_comes_back",
                "/swarm_comes_back.latest",
                "/sequential.content",
                "/code_manager",
                "/streamed",
                "/streamed.v7",
                "/transfer_and_return.schema1",
            )
        )
    ],
)
def test_every_model_call_leads_to_its_prompt_and_its_reply(name):
    records = {record.key: record for record in spans(name)}
    calls = Inferred(records.values()).told("model.called")

    assert calls
    for call in calls:
        asked, said = otlp.read_call(records[call["record"]], call["details"]["callId"])
        assert any(each["role"] == "user" and each["content"] for each in asked)
        assert said[-1]["role"] == "assistant" and (said[-1]["content"] or said[-1]["toolCalls"][0]["name"])


@pytest.mark.parametrize(
    ("name", "waiting"),
    [
        ("langgraph", ["purchaser"]),
        ("pydantic-ai", ["editor"]),
        ("google-adk-content", ["access_admin"]),
        ("openai-agents", ["Refund Agent"]),
        ("langgraph/delegate_that_pauses", ["booker", "cashier"]),
    ],
)
def test_a_pause_for_a_person_leaves_the_run_open(name, waiting):
    records = spans(name)
    shown = Inferred([record for record in records if record.group == records[0].group], silence="nothing heard")

    assert [each.target for each in shown.packets if each.state.status == "waiting_on_tool"] == waiting
    assert shown.told("run.finished") == []
    assert "stalled" not in shown.findings


def test_a_send_is_a_handoff_even_when_outputs_are_hidden():
    records = spans("langgraph/map_reduce")
    for record in records:
        record.body["attributes"]["output.value"] = "__REDACTED__"
    assert Inferred(records).lines.count("plan -> quote") == 3


def test_autogen_without_its_runtime_spans_still_shows_stock_handoffs():
    records = [record for record in spans("autogen") if not record.body["name"].startswith("autogen ")]
    assert Inferred(records).lines[:4] == [
        "user -> front_desk",
        "front_desk -> warehouse",
        "warehouse -> front_desk",
        "front_desk -> refunds: failed",
    ]


def test_a_send_to_a_node_with_an_apostrophe_invents_no_agent():
    records = spans("langgraph/map_reduce")
    before = {packet.target for packet in Inferred(records).packets}
    for record in records:
        attributes = record.body["attributes"]
        if "Send(node='quote'" in (output := attributes.get("output.value", "")):
            attributes["output.value"] = output.replace("node='quote'", 'node=\\"Al\'s\\"')
    assert {packet.target for packet in Inferred(records).packets} - {"Al's"} == before


def test_a_list_of_messages_that_the_sdk_cut_short_gives_no_old_request():
    records = spans("openai_agents/handoff_and_return")
    for record in records:
        attributes = record.body["attributes"]
        if attributes.get("openinference.span.kind") == "LLM":
            old = {
                f"llm.input_messages.{n}.message.{key}": said
                for n in range(64)
                for key, said in (("role", "user"), ("content", "Old."))
            }
            record.body["attributes"] = old | {"openinference.span.kind": "LLM"}
    assert {each.objective for each in Inferred(records).packets} == {""}


@pytest.mark.parametrize("name", CAPTURES)
def test_an_inference_leaves_no_facts_for_the_garbage_collector(name):
    """It would stop every thread while it freed those of a long trace."""
    records = spans(name)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        Inferred(records)
        gc.collect()
        left = [each for each in gc.garbage if isinstance(each, SpanFacts) and each.record]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()

    assert left == []
