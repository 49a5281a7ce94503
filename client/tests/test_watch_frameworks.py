"""Watching real frameworks, beside whatever tracing the app has of its own."""

import json

import pytest

from harness import eventually
from watched import WATCH, Receiver, attributes, finish

GRAPH = """
    from typing import TypedDict
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import interrupt
    class State(TypedDict):
        amount: int
    def planner(state):
        return {"amount": 900}
    def graph(clerk):
        nodes = StateGraph(State).add_sequence([planner, ("clerk", clerk)])
        return nodes.add_edge(START, "planner").compile(InMemorySaver())
    config = {"configurable": {"thread_id": os.environ.get("THREAD", "t1")}}
"""
WAITING = "graph(lambda state: input() or None).invoke({'amount': 1}, config)\n"
PROVIDER = """
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
"""
GLOBAL = "trace.set_tracer_provider(provider)\n"
INSTRUMENT = """
    from openinference.instrumentation.langchain import LangChainInstrumentor
    LangChainInstrumentor().instrument(tracer_provider=provider)
"""
CALL = "from transom_client import watch\nwatch()\n"


@pytest.fixture
def other(monkeypatch):
    with Receiver() as other:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", other.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "other-key=secret")
        yield other


@pytest.mark.parametrize("hidden", ["false", "true"])
def test_a_nodes_start_has_its_place_in_the_graph_and_its_input(programs, receiver, hidden):
    app = programs.start(GRAPH, WAITING, OPENINFERENCE_HIDE_INPUTS=hidden)
    start = attributes(receiver.start_of("clerk"))
    finish(app)

    end = attributes(receiver.span("clerk"))
    assert ("900" in start["input.value"]) == (hidden == "false")
    for key in ("input.value", "session.id", "openinference.span.kind"):
        assert start[key] == end[key]
    for key in ("langgraph_node", "langgraph_step", "langgraph_checkpoint_ns", "langgraph_triggers", "thread_id"):
        assert json.loads(start["metadata"])[key] == json.loads(end["metadata"])[key]


@pytest.mark.parametrize(
    ("under", "lines"),
    [
        ((WATCH,), [PROVIDER, GLOBAL, INSTRUMENT, GRAPH]),
        ((WATCH,), [GRAPH, PROVIDER, INSTRUMENT]),
        ((), [PROVIDER, GLOBAL, INSTRUMENT, CALL, GRAPH]),
    ],
    ids=["set up first", "set up last on a provider that is not global", "set up before the call"],
)
def test_an_app_that_traces_to_another_backend_goes_on_doing_so(programs, receiver, other, under, lines):
    app = programs.start(*lines, WAITING, under=under)
    receiver.start_of("clerk")
    _, said = finish(app)

    assert receiver.names == sorted(span.name for span in other.all) == ["LangGraph", "clerk", "planner"]
    assert all(line.startswith("transom: ") for line in said)
    assert not any("other-key" in headers for headers in receiver.headers)


def test_another_backend_gets_no_span_of_a_framework_that_the_app_did_not_trace(programs, receiver, other):
    agent = """
        from pydantic_ai import Agent
        clerk = Agent("test", name="clerk")
        @clerk.tool_plain
        def refund():
            with span("query"): return "done"
        with span("request"):
            clerk.run_sync("Refund it")
    """

    programs.run(PROVIDER, GLOBAL, agent)

    assert other.names == ["query", "request"]
    assert other.span("query").parent_span_id == other.span("request").span_id
    assert receiver.span("query").parent_span_id == receiver.span("execute_tool refund").span_id


def test_openai_agents_keeps_the_apps_trace_processors_and_ours(programs, receiver):
    printed, _ = programs.run("""
        from unittest.mock import Mock
        import agents
        agents.set_trace_processors([mine := Mock()])
        with agents.trace("Refunds"), agents.agent_span("clerk"): pass
        print(mine.on_span_end.call_count)
    """)

    assert (printed, receiver.names) == ("1\n", ["Refunds", "clerk"])


def test_a_missing_instrumentor_is_named_and_the_apps_own_module_called_agents_is_left_alone(programs, receiver):
    for module in ("agents", "smolagents"):
        (programs.folder / f"{module}.py").touch()

    _, said = programs.run("import agents, smolagents")

    assert said[-1] == "transom: To watch smolagents: pip install openinference-instrumentation-smolagents"
    assert not any("OpenAI" in line or "for agents" in line for line in said)


def test_a_question_of_approvals_and_the_watched_agents_are_one_run(programs, person, unique):
    approvals = """
        from transom_client.langgraph import Approvals
        print(Approvals().invoke(graph(lambda state: interrupt(dict(state))), {"amount": 1}, config))
    """
    app = programs.start(GRAPH, approvals, THREAD=unique)

    person.answer(unique, "edit", proposal={"amount": 40})

    assert finish(app)[0] == "{'amount': 40}\n"
    eventually(lambda: {packet["status"] for packet in person.packets(unique)} == {"completed"})
    assert [(each["source"], each["target"]) for each in person.packets(unique)] == [
        ("user", "planner"),
        ("planner", "clerk"),
    ]
