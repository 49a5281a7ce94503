"""The rules for LangGraph, on made-up spans in the shape that OpenInference gives them."""

import json

import pytest

from tests.formats.otlp.memory import Inferred, Trace, spans

ASKED = {"question": "Where to?", "nights": 3}


class Graph:
    """One call of a graph. A step takes a second, and an update of one text is written as that text."""

    def __init__(self, given=ASKED, returned=None, at=0, error=None):
        self.trace, self.at, self.spans = Trace("thread"), at, []
        self.id = self.add("LangGraph", 0, 9, None, given, returned, {}, error)

    def add(self, name, start, end, parent, given, returned, metadata, error=None):
        attributes = {"openinference.span.kind": "CHAIN", "metadata": json.dumps({"langgraph_": 1} | metadata)}
        attributes["error.type"] = error
        for side, state in (("input", given), ("output", returned)):
            attributes[f"{side}.value"] = state if isinstance(state, str) else json.dumps(state)
        id = self.trace.new_id()
        self.spans.append(self.trace.span(name, self.at + start, self.at + end, parent, attributes, id, error))
        return id

    def node(self, name, step, given=ASKED, returned=None, *, error=None, waits_for=None, inside=(), within=None):
        """`inside` are the names and outputs of its runnables. `within` is the subgraph's span and its node's path."""
        graph, path = within or (self.id, "")
        metadata = {"langgraph_step": step, "langgraph_checkpoint_ns": f"{path}{name}:{name}{step}"}
        metadata["langgraph_triggers"] = [f"join:{waits_for}:{name}"] if waits_for else []
        id = self.add(name, step, step + 0.9, graph, given, returned, metadata, error)
        for runnable, output in inside:
            self.add(runnable, step + 0.1, step + 0.2, id, given, output, metadata)
        return id

    @property
    def shown(self):
        return Inferred(self.spans)


def output(shown, name):
    (sent,) = shown.sent(name)
    return sent["result"]["output"]


def test_nodes_that_write_the_same_text_each_get_their_own_field():
    graph = Graph(returned=ASKED | {"legal": "ok", "budget": "ok"})
    graph.node("lawyer", 1, ASKED, "ok")
    graph.node("treasurer", 2, ASKED | {"legal": "ok"}, "ok")
    assert [output(graph.shown, name) for name in ("lawyer", "treasurer")] == [{"legal": "ok"}, {"budget": "ok"}]


def test_a_text_that_may_be_in_several_fields_is_given_none():
    graph = Graph(returned=ASKED | {"legal": "ok", "budget": "ok"})
    graph.node("lawyer", 1, ASKED, "ok")
    graph.node("treasurer", 1, ASKED, "ok")
    (sent,) = graph.shown.sent("lawyer")
    assert (sent["result"]["output"], sent["result"]["notRecorded"]) == ("ok", ["output"])


def test_a_text_is_not_put_in_the_field_that_an_earlier_node_wrote():
    graph = Graph()
    graph.node("lawyer", 1, ASKED, "ok")
    graph.node("treasurer", 2, ASKED | {"legal": "ok"}, "ok")
    assert output(graph.shown, "treasurer") == "ok"


@pytest.mark.parametrize(("runnable", "is_stated"), [("StrOutputParser", False), ("choose", True)])
def test_a_parsed_reply_that_names_a_node_is_no_router(runnable, is_stated):
    graph = Graph()
    graph.node("label", 1, inside=[(runnable, "billing")])
    graph.node("billing", 2)
    assert (graph.shown.sent("billing")[0]["basis"] == "stated") == is_stated


def test_a_node_without_a_router_is_not_guessed_to_follow_itself():
    graph = Graph()
    for step, name in [(1, "short"), (1, "long"), (2, "merge"), (2, "long_end"), (3, "merge")]:
        graph.node(name, step)
    assert sorted(each.source for each in graph.shown.to("merge")) == ["long_end", "short"]


def test_a_branch_that_a_join_waits_for_is_not_guessed_to_lead_elsewhere():
    graph = Graph()
    for step, name in [(1, "fast"), (1, "fetch"), (2, "parse")]:
        graph.node(name, step)
    graph.node("merge", 3, waits_for="fast+parse")
    assert [each.source for each in graph.shown.to("parse")] == ["fetch"]


@pytest.mark.parametrize(("last", "target"), [("Sent", "answer"), ("Sent, as it is harmless", "send")])
def test_a_branch_that_is_not_quoted_joins_the_others_unless_a_later_node_reads_it(last, target):
    graph = Graph()
    graph.node("check", 1, returned={"verdicts": ["harmless"]})
    graph.node("find", 1, returned={"pages": ["Faro is warm"]})
    graph.node("answer", 2, returned={"answers": ["Go, for Faro is warm"]})
    graph.node("send", 3, returned={"log": [last]})
    assert [each.target for each in graph.shown.packets if each.terms.source == "check"] == [target]


def test_a_sent_node_that_the_list_of_edges_lacks_still_leads_to_its_reader():
    graph = Graph()
    edges = {"gen_ai.workflow.nodes": "[]", "gen_ai.workflow.edges": '["intro -> merge"]', "metadata": "langgraph_"}
    graph.spans.append(graph.trace.span("LangGraph", 0, 9, attributes=edges))
    graph.node("intro", 1)
    sent = {"langgraph_step": 1, "langgraph_checkpoint_ns": "section:1", "langgraph_triggers": ["__pregel_push"]}
    graph.add("section", 1, 1.9, graph.id, ASKED, {"sections": ["Faro is warm"]}, sent)
    graph.node("merge", 2, ASKED, {"report": "Hello. Faro is warm"})
    assert sorted(each.source for each in graph.shown.to("merge")) == ["intro", "section"]


def attempt(at, error=None):
    graph = Graph(None, at=at, error=error)
    graph.node("pay", 2, error=error)
    if not error:
        graph.node("mail", 3)
    return graph.spans


@pytest.mark.parametrize("failures", [1, 2])
def test_a_graph_that_is_run_on_after_a_failure_retries_the_same_handoff(failures):
    first = Graph(error="The bank is away")
    first.node("draft", 1)
    first.node("pay", 2, error="The bank is away")
    records = first.spans + (attempt(10, "Still away") if failures == 2 else [])
    assert Inferred(records).first_breaks == ["pay task"]

    shown = Inferred(records + attempt(20))

    assert shown.lines == ["user -> draft", *["draft -> pay: failed"] * failures, "draft -> pay", "pay -> mail"]
    *_, failed, retry = shown.to("pay")
    assert (retry.terms.retry_of, retry.terms.consumes) == (failed.id, [shown.packets[0].id])
    assert (shown.first_breaks, set(shown.findings)) == ([], {"failed"})


def test_a_node_that_fails_after_a_pause_is_retried_from_its_source():
    first = Graph()
    first.node("draft", 1)
    first.node("pay", 2, error="GraphInterrupt")
    shown = Inferred(first.spans + attempt(10, "The bank is away") + attempt(20))
    assert shown.lines == ["user -> draft", "draft -> pay: failed", "draft -> pay", "pay -> mail"]


@pytest.mark.parametrize(
    ("state", "objective"),
    [
        ({"user_id": "u-7", "user_query": "Where to?", "language": "en"}, "Where to?"),
        ({"user_id": "u-7", "nights": 3}, ""),
    ],
)
def test_the_request_is_the_field_that_is_named_like_one(state, objective):
    graph = Graph(state)
    graph.node("plan", 1, state)
    assert [each.objective for each in graph.shown.packets] == [objective]


def test_a_subgraph_serves_its_nodes_request_whatever_it_was_given():
    graph, given = Graph(), {"page": "Some text", "number": 1}
    subgraph = graph.add(
        "LangGraph", 1, 3, graph.node("read", 1), given, None, {"langgraph_checkpoint_ns": "read:read1"}
    )
    for step, name in [(1, "skim"), (2, "note")]:
        graph.node(name, step, given, within=(subgraph, "read:read1|"))
    assert {each.target: each.objective for each in graph.shown.packets} == dict.fromkeys(
        ["read", "skim", "note"], "Where to?"
    )


def test_a_handoff_tool_without_arguments_states_no_task():
    shown = Inferred(spans("langgraph/swarm_over_two_turns.openllmetry"))
    assert {each.objective for each in shown.packets} == {"A room in Porto, please.", "Now move my flight."}
