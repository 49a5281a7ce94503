"""Pydantic AI's deferred tools, with the real package and a scripted model."""

import pytest
from pydantic_ai import (
    Agent,
    CallDeferred,
    DeferredToolRequests,
    InstrumentationSettings,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import FunctionModel

from harness import PATIENCE, eventually, meanwhile
from transom_client.pydantic_ai import Approvals


def scripted(*turns):
    script = iter([*turns, [TextPart("Done.")]])
    return FunctionModel(lambda messages, info: ModelResponse(next(script)))


def refunds(*amounts):
    return [ToolCallPart("refund", {"amount": amount}, f"c{n}") for n, amount in enumerate(amounts)]


def tool_replies(result):
    parts = [part for message in result.all_messages() for part in message.parts]
    return {part.tool_call_id: part for part in parts if isinstance(part, ToolReturnPart)}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def agent_that_asks(paid):
    def build(*turns, **options):
        agent = Agent(scripted(*turns), name="clerk", **(options or {"capabilities": [Approvals().capability()]}))

        @agent.tool_plain(requires_approval=True)
        def refund(amount: int) -> str:
            paid.append(amount)
            return f"Refunded {amount}"

        return agent

    return build


def test_several_calls_each_get_their_own_decision(agent_that_asks, paid, person, unique):
    running = meanwhile(agent_that_asks(refunds(1, 2, 3)).run_sync, "Refund", conversation_id=unique)
    questions = {question["proposal"]["amount"]: question for question in person.asked(unique, 3)}

    assert person.decide(questions[2], "edit", proposal={"amount": "twenty"}).status_code == 422
    person.decide(questions[3], "reject", note="Too much").raise_for_status()
    person.decide(questions[2], "edit", proposal={"amount": 20}).raise_for_status()
    person.decide(questions[1], "approve").raise_for_status()

    replies = tool_replies(running.result(PATIENCE))
    assert sorted(paid) == [1, 20]
    assert (replies["c2"].content, replies["c2"].answered_by) == ("Too much", "admin")
    assert {event["actor"] for event in person.events(unique, "escalation.raised")} == {"clerk"}


def test_expiry_skips_the_tool(agent_that_asks, paid):
    agent = agent_that_asks(refunds(900), capabilities=[Approvals(expires_in_ms=50).capability()])

    assert "expired" in tool_replies(agent.run_sync("Refund"))["c0"].content
    assert paid == []


def test_the_same_call_in_a_later_turn_is_asked_again(agent_that_asks, paid, person, unique):
    running = meanwhile(agent_that_asks(refunds(900), refunds(900)).run_sync, "Refund", conversation_id=unique)

    person.answer(unique, "approve")
    person.answer(unique, "reject", note="Once is enough")

    running.result(PATIENCE)
    assert paid == [900]


def test_a_run_that_ended_with_requests_is_resumed_from_one_question(agent_that_asks, paid, person, unique):
    agent = agent_that_asks(refunds(900), output_type=[str, DeferredToolRequests])
    paused = agent.run_sync("Refund", conversation_id=unique)
    first = meanwhile(Approvals(agent="clerk").resume, paused)
    person.answer(unique, "edit", proposal={"amount": 90})
    first.result(PATIENCE)

    results = Approvals(agent="clerk", timeout=PATIENCE).resume(paused)
    result = agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=results)

    assert (result.output, paid, len(person.events(unique, "escalation.raised"))) == ("Done.", [90], 1)


def test_a_deferred_question_is_answered_and_an_external_call_is_left_to_the_app(person, unique):
    calls = [ToolCallPart("ask", {"text": "Which account?"}, "q"), ToolCallPart("render", {}, "r")]
    agent = Agent(scripted(calls), output_type=[str, DeferredToolRequests], capabilities=[Approvals().capability()])

    @agent.tool_plain
    def ask(text: str) -> str:
        raise CallDeferred(kind="question")

    @agent.tool_plain
    def render() -> str:
        raise CallDeferred

    running = meanwhile(agent.run_sync, "Refund", conversation_id=unique)
    person.answer(unique, "respond", note="The EU one")

    result = running.result(PATIENCE)
    assert tool_replies(result)["q"].content == "The EU one"
    assert [call.tool_name for call in result.output.calls] == ["render"]


def test_a_delegates_question_lands_in_the_run_of_the_spans(agent_that_asks, tracer_provider, paid, person, unique):
    clerk = agent_that_asks(refunds(900))
    lead = Agent(scripted([ToolCallPart("ask_clerk", {})]), name="lead")

    @lead.tool_plain
    async def ask_clerk() -> str:
        return (await clerk.run("Refund")).output

    Agent.instrument_all(InstrumentationSettings(tracer_provider=tracer_provider))
    try:
        running = meanwhile(lead.run_sync, "Refund", conversation_id=unique)
        person.answer(unique, "approve")
        running.result(PATIENCE)
    finally:
        Agent.instrument_all(False)
    tracer_provider.force_flush()

    packets = eventually(lambda: person.packets(unique))
    assert ({packet["target"] for packet in packets}, paid) == ({"lead", "clerk"}, [900])
    [question] = person.items("escalations", runId=unique)
    assert [packet["target"] for packet in packets if packet["packetId"] == question["packetId"]] == ["clerk"]


def test_a_rule_holds_the_tool_until_the_last_approval(agent_that_asks, paid, unique, two_approvals):
    agent = agent_that_asks(refunds(900), capabilities=[Approvals(agent="careful").capability()])
    running = meanwhile(agent.run_sync, "Refund", conversation_id=unique)
    two_approvals(unique, running, {"amount": 800})

    running.result(PATIENCE)
    assert paid == [800]
