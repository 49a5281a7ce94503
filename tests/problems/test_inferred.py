"""Packets that are inferred from spans, in pieces and then again, are judged, counted and told once."""

import json

import pytest
from django.core.management import call_command
from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

from handoffs.models import Learning, RouteRow
from handoffs.problems.models import Problem
from handoffs.protocol.routes import ends_of
from handoffs.queries.snapshots import snapshot
from rooms.occupants import occupancies
from rooms.scene_builder import build_scene
from tests.support.agents import START


class Graph:
    """The spans of a LangGraph run, as OpenInference writes them: plan, then stock beside price, then bill."""

    def __init__(self, api):
        self.api, self.runs = api, 0

    def spans(self, price=None, stock=None, release="1.4.0", plan="Sell", first="price"):
        self.runs, self.release, self.made = self.runs + 1, release, []
        price, stock = {"price": 12} if price is None else price, {"stock": 3} if stock is None else stock
        asked = {"request": "Tea"}
        planned = asked | {"plan": plan}
        state = planned | price | stock
        error = None if all(isinstance(state.get(key), int) for key in ("price", "stock")) else "TypeError: no number"
        error = error if plan else "TypeError: no plan"
        self._node("plan", 1, 1, 2, asked, {"plan": plan})
        self._node("price", 2, 2 if first == "price" else 3, 4, planned, price)
        self._node("stock", 2, 2 if first == "stock" else 3, 5, planned, stock)
        self._node("bill", 3, 6, 7, state, {"bill": "Sent"}, error=error, trigger="join:price+stock:bill")
        self._span("LangGraph", 0, 8, {"input.value": json.dumps(asked)}, error, root=True)
        return self.made

    def loop(self, laps, score=7):
        """Another graph: write and edit take turns, and edit fails on a score that is no number."""
        self.runs, self.release, self.made = self.runs + 1, "1.4.0", []
        state = asked = {"request": "Tea", "score": 0}
        for step in range(1, 2 * laps + 1):
            name, returned = ("write", {"draft": f"Draft {step}"}) if step % 2 else ("edit", {"score": score})
            error = "TypeError: no number" if name == "edit" and state["score"] == str(score) else None
            self._node(name, step, step, step + 1, state, returned, error)
            state = state | returned
        self._span("LangGraph", 0, 8, {"input.value": json.dumps(asked)}, error, root=True)
        return self.made

    def send(self, spans):
        resource = {"attributes": [{"key": "service.version", "value": {"string_value": self.release}}]}
        scoped = {"scope": {"name": "openinference.instrumentation.langchain"}, "spans": spans}
        body = TracesData(resource_spans=[{"resource": resource, "scope_spans": [scoped]}]).SerializeToString()
        assert self.api.post("/v1/traces", body, {"Content-Type": "application/x-protobuf"}).status_code == 200

    def send_in_pieces(self, spans):
        for span in spans:
            self.send([span])
            self.api.items("problems")

    def teach(self):
        self.send([span for _ in range(32) for span in self.spans()])

    def _node(self, name, step, start, end, given, returned, error=None, trigger=None):
        about = {"langgraph_step": step, "langgraph_node": name, "langgraph_triggers": [trigger or f"branch:to:{name}"]}
        about |= {"langgraph_path": ["__pregel_pull", name], "langgraph_checkpoint_ns": f"{name}:{self.runs}-{step}"}
        values = {"metadata": about, "input.value": given} | ({} if error else {"output.value": returned})
        self._span(name, start, end, {key: json.dumps(value) for key, value in values.items()}, error)

    def _span(self, name, start, end, attributes, error, root=False):
        attributes |= {"openinference.span.kind": "CHAIN"}
        attributes |= {f"{side}.mime_type": "application/json" for side in ("input", "output")}
        began = START - 10_000 + self.runs * 10
        span = {
            "trace_id": self.runs.to_bytes(16),
            "span_id": (1 if root else len(self.made) + 2).to_bytes(8),
            "parent_span_id": b"" if root else (1).to_bytes(8),
            "name": name,
            "start_time_unix_nano": (began + start) * 10**9,
            "end_time_unix_nano": (began + end) * 10**9,
            "attributes": [{"key": key, "value": {"string_value": value}} for key, value in attributes.items()],
            "status": Status(code=2, message=error) if error else Status(code=1),
        }
        self.made.append(span)


@pytest.fixture
def graph(api, clock):
    return Graph(api("admin"))


def learned(target):
    """On any route, as a packet whose source was not known yet has taught another."""
    return sum(row.route.handoffs for row in RouteRow.objects.all() if ends_of(row.key)[1] == target)


def problems(graph):
    fields = ("source", "target", "path", "count", "firstRelease")
    return [tuple(each[key] for key in fields) for each in graph.api.items("problems")]


def findings(graph):
    runs = [run["runId"] for run in graph.api.items("runs")]
    return [
        each["message"]
        for run in runs
        for packet in graph.api.items(f"runs/{run}/packets")
        for each in packet["findings"]
    ]


@pytest.mark.parametrize("branch", ["price", "stock"])
@pytest.mark.parametrize("wrong", ["text", "missing"])
def test_the_branch_that_writes_the_field_is_blamed(graph, branch, wrong):
    graph.teach()

    graph.send(graph.spans(release="1.5.0", **{branch: {branch: "12"} if wrong == "text" else {}}))

    assert problems(graph) == [(branch, "bill", f"payload.{branch}", 1, "1.5.0")]
    assert graph.api.items("runs")[0]["firstBreak"]["agent"] == branch


def test_the_picture_blames_the_sender_that_the_first_break_does(graph, project):
    graph.teach()
    graph.send(graph.spans(plan=None))

    run = graph.api.items("runs")[0]
    scene = build_scene(snapshot(project, run["runId"]))
    seats = {each.name: (each.tone, each.line) for room in occupancies(scene).values() for each in room.occupants}
    assert run["firstBreak"]["agent"] == "plan"
    assert seats["plan"] == ("failed", "Made a bad handoff")
    assert seats["price"] == ("tainted", "Got a bad handoff")
    assert seats["bill"][0] == "failed"
    assert not any("broken work" in each.note for each in scene.handoffs)


def test_what_follows_a_bad_handoff_names_its_sender(graph, project):
    graph.teach()
    graph.send(graph.spans(plan=""))

    scene = build_scene(snapshot(project, graph.api.items("runs")[0]["runId"]))
    assert [each.note for each in scene.handoffs if each.tone == "tainted"] == ["Built on a bad handoff from plan."]


def test_a_field_that_is_handed_to_several_branches_is_one_problem(graph):
    graph.teach()

    for first in ("price", "stock"):
        graph.send(graph.spans(plan=None, first=first))

    assert problems(graph) == [("plan", "price", "payload.plan", 2, "1.4.0")]


@pytest.mark.parametrize("laps", [2, 1], ids=["the way back is learned", "it is not"])
def test_a_node_of_a_loop_is_not_blamed_for_a_field_that_it_passed_on(graph, laps):
    graph.send([span for _ in range(32) for span in graph.loop(laps)])

    graph.send(graph.loop(2, score="7"))

    first = graph.api.items("runs")[0]["firstBreak"]
    assert (first["agent"], first["side"]) == ("edit", "handoff" if laps == 2 else "task")
    assert any("only passed on" in each for each in findings(graph)) == (laps == 1)


@pytest.mark.parametrize("order", [1, -1], ids=["as they end", "backwards"])
def test_spans_that_come_one_by_one_count_once(graph, order):
    graph.teach()

    graph.send_in_pieces(graph.spans()[::order])
    graph.send_in_pieces(graph.spans(price={"price": "12"})[::order])

    assert problems(graph) == [("price", "bill", "payload.price", 1, "1.4.0")]
    assert learned("price") == 34
    assert Problem.objects.exclude(news="").count() == 1


def test_inferring_again_changes_no_judgement_and_flags_nothing_in_the_past(graph, project):
    Learning.objects.create(project=project, enabled=False)
    graph.send(graph.spans(stock={"stock": "3"}))
    Learning.objects.update(enabled=True)
    graph.teach()
    graph.send(graph.spans(price={"price": "12"}))
    for each in graph.api.items("problems"):
        graph.api.post(f"problems/{each['problemId']}/state", {"state": "resolved"})
    before = findings(graph), graph.api.items("problems"), learned("price")

    call_command("reinfer")

    assert (findings(graph), graph.api.items("problems"), learned("price")) == before
    assert not Problem.objects.exclude(news="").exists()
