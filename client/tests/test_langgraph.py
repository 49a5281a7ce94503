"""LangGraph's interrupts and LangChain's middleware, with the real packages and a scripted model."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from openinference.instrumentation.langchain import LangChainInstrumentor
from pydantic import BaseModel

from harness import PATIENCE, eventually, meanwhile
from transom_client import EscalationExpired, EscalationRejected, TimedOut
from transom_client.langgraph import Approvals

MODES = pytest.mark.parametrize("mode", ["batched", "per_call"])


class Scripted(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


class State(TypedDict):
    replies: Annotated[list, operator.add]


class Account(BaseModel):
    iban: str
    rush: bool = False


@pytest.fixture
def config(unique):
    return {"configurable": {"thread_id": unique}}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def agent_that_asks(paid):
    def refund(amount: int) -> str:
        """Refund an amount."""
        paid.append(amount)
        return f"Refunded {amount}"

    def build(*turns, mode="batched", terms=True):
        calls = [[{"id": f"c{n}", "name": "refund", "args": {"amount": a}} for n, a in enumerate(t)] for t in turns]
        model = Scripted(responses=[*(AIMessage("", tool_calls=turn) for turn in calls), AIMessage("Done.")])
        middleware = HumanInTheLoopMiddleware({"refund": terms}, interrupt_mode=mode)
        return create_agent(model, [refund], name="clerk", middleware=[middleware], checkpointer=InMemorySaver())

    return build


def graph_of(**nodes):
    """Nodes side by side, each of which returns what its function does."""
    builder = StateGraph(State)
    for name, ask in nodes.items():
        builder.add_node(name, lambda state, *, ask=ask: {"replies": [ask()]}).add_edge(START, name)
    return builder.compile(InMemorySaver())


def start(graph, config, **options):
    return meanwhile(Approvals(**options).invoke, graph, {"messages": ["Refund"], "replies": []}, config)


def tool_replies(result):
    return {m.tool_call_id: (m.status, m.content) for m in result["messages"] if isinstance(m, ToolMessage)}


@MODES
def test_several_actions_each_get_their_own_decision(agent_that_asks, paid, config, person, unique, mode):
    running = start(agent_that_asks([1, 2, 3, 4], mode=mode), config)
    questions = {question["proposal"]["amount"]: question for question in person.asked(unique, 4)}
    assert {question["question"] for question in questions.values()} == {"Run refund?"}

    person.decide(questions[4], "respond", note="Paid by hand").raise_for_status()
    person.decide(questions[3], "reject", note="Too much").raise_for_status()
    person.decide(questions[2], "edit", proposal={"amount": 20}).raise_for_status()
    assert paid == []
    person.decide(questions[1], "approve").raise_for_status()

    replies = tool_replies(running.result(PATIENCE))
    assert sorted(paid) == [1, 20]
    assert (replies["c2"][0], "Too much" in replies["c2"][1]) == ("error", True)
    assert replies["c3"] == ("success", "Paid by hand")
    assert {event["actor"] for event in person.events(unique, "escalation.raised")} == {"clerk"}


@MODES
@pytest.mark.parametrize("allowed", [["approve"], ["approve", "reject"]])
def test_only_the_allowed_decisions_are_offered(agent_that_asks, paid, config, person, unique, mode, allowed):
    terms = {"allowed_decisions": allowed, "description": "Money leaves the account."}
    running = start(agent_that_asks([900], mode=mode, terms=terms), config)
    [question] = person.asked(unique)

    assert question["question"] == "Run refund?\n\nMoney leaves the account."
    assert person.decide(question, "edit", proposal={"amount": 1}).status_code == 422
    person.answer(unique, "approve")

    running.result(PATIENCE)
    assert paid == [900]


def test_an_edit_is_checked_against_the_tool_in_per_call_mode(agent_that_asks, config, person, unique):
    start(agent_that_asks([900], mode="per_call"), config)

    assert person.decide(person.asked(unique)[0], "edit", proposal={"amount": "ninety"}).status_code == 422


@MODES
def test_the_same_call_in_a_later_turn_is_asked_again(agent_that_asks, paid, config, person, unique, mode):
    running = start(agent_that_asks([900], [900], mode=mode), config)

    person.answer(unique, "approve")
    person.answer(unique, "reject", note="Once is enough")

    running.result(PATIENCE)
    assert paid == [900]


def test_expiry_skips_the_tool_or_raises(agent_that_asks, paid, config, unique):
    result = start(agent_that_asks([900]), config, expires_in_ms=50).result(PATIENCE)
    assert "expired" in tool_replies(result)["c0"][1]

    cannot_hear_no = agent_that_asks([900], terms={"allowed_decisions": ["approve"]})
    assert isinstance(start(cannot_hear_no, config, expires_in_ms=50).exception(PATIENCE), EscalationExpired)
    assert paid == []


@MODES
def test_a_thread_that_is_taken_up_again_asks_the_same_question(agent_that_asks, paid, config, person, unique, mode):
    agent = agent_that_asks([900], mode=mode)
    assert isinstance(start(agent, config, timeout=0.5).exception(PATIENCE), TimedOut)

    running = meanwhile(asyncio.run, Approvals().ainvoke(agent, None, config))
    person.answer(unique, "approve")

    running.result(PATIENCE)
    assert (paid, len(person.events(unique, "escalation.raised"))) == ([900], 1)


def test_parallel_and_repeated_interrupts_each_get_their_answer(config, person, unique):
    graph = graph_of(
        eu=lambda: interrupt({"question": "Pay in EUR?", "amount": 1}),
        us=lambda: [interrupt("Pay in USD?"), interrupt("Pay in USD?")],
    )
    running = start(graph, config)
    questions = {question["question"]: question for question in person.asked(unique, 2)}

    person.decide(questions["Pay in EUR?"], "edit", proposal={"amount": 10}).raise_for_status()
    person.decide(questions["Pay in USD?"], "approve").raise_for_status()
    person.answer(unique, "approve")

    assert running.result(PATIENCE)["replies"] == [{"amount": 10}, [True, True]]
    assert [event["actor"] for event in person.events(unique, "escalation.raised")] == ["eu", "us", "us"]


def test_a_node_that_cannot_hear_no_is_not_resumed(config, person, unique):
    graph = graph_of(clerk=lambda: interrupt("Pay?"))
    running = start(graph, config)

    assert person.decide(person.asked(unique)[0], "respond", note="no").status_code == 422
    person.answer(unique, "reject", note="no")

    assert isinstance(running.exception(PATIENCE), EscalationRejected)
    assert graph.get_state(config).next == ("clerk",)


@pytest.mark.parametrize(
    ("schema", "decision", "fields", "reply"),
    [
        (bool, "approve", {}, True),
        (bool, "reject", {"note": "No"}, False),
        (str, "respond", {"note": "The EU one"}, "The EU one"),
        (Account, "edit", {"proposal": {"response": {"iban": "DE02"}}}, Account(iban="DE02")),
        (list[Account], "edit", {"proposal": {"response": [{"iban": "DE02"}]}}, [Account(iban="DE02")]),
    ],
)
def test_a_response_schema_shapes_the_question(config, person, unique, schema, decision, fields, reply):
    running = start(graph_of(clerk=lambda: interrupt("Which account?", response_schema=schema)), config)

    assert person.decide(person.asked(unique)[0], "edit", proposal={"response": 7}).status_code == 422
    person.answer(unique, decision, **fields)

    assert running.result(PATIENCE)["replies"] == [reply]


@pytest.mark.parametrize(
    ("decision", "fields", "kind", "arguments"),
    [
        ("approve", {}, "accept", {"action": "refund", "args": {"amount": 900}}),
        ("edit", {"proposal": {"amount": 90}}, "edit", {"action": "refund", "args": {"amount": 90}}),
        ("respond", {"note": "Later"}, "response", "Later"),
        ("reject", {"note": "No"}, "ignore", None),
    ],
)
def test_agent_inbox_requests_get_its_responses(config, person, unique, decision, fields, kind, arguments):
    flags = dict.fromkeys(["allow_accept", "allow_edit", "allow_respond", "allow_ignore"], True)
    request = {"action_request": {"action": "refund", "args": {"amount": 900}}, "config": flags}
    running = start(graph_of(clerk=lambda: interrupt([request])), config)

    person.answer(unique, decision, **fields)

    assert running.result(PATIENCE)["replies"] == [[{"type": kind, "args": arguments}]]


def test_a_graph_without_a_thread_is_refused_before_it_runs():
    with pytest.raises(ValueError, match="thread_id"):
        Approvals().invoke(graph_of(clerk=lambda: 1 / 0), {"replies": []}, {})


@pytest.mark.parametrize("named", [False, True], ids=["thread", "session"])
def test_questions_land_in_the_run_of_the_spans(agent_that_asks, tracer_provider, config, person, unique, named):
    run_id = f"session {unique}" if named else unique
    LangChainInstrumentor().instrument(tracer_provider=tracer_provider)
    try:
        running = start(agent_that_asks([900]), {**config, "metadata": {"session_id": run_id} if named else {}})
        person.answer(run_id, "approve")
        running.result(PATIENCE)
    finally:
        LangChainInstrumentor().uninstrument()
    tracer_provider.force_flush()

    assert {packet["target"] for packet in eventually(lambda: person.packets(run_id))} == {"clerk"}
    [question] = person.items("escalations", runId=run_id)
    assert person.read("packets", question["packetId"] or "none")["escalationId"] == question["escalationId"]


def test_a_rule_holds_the_tool_until_the_last_approval(agent_that_asks, paid, config, unique, two_approvals):
    running = start(agent_that_asks([900]), config, agent="careful")
    two_approvals(unique, running, {"amount": 800})

    running.result(PATIENCE)
    assert paid == [800]
