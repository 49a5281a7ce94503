"""OpenAI Agents' `needs_approval`, with the real package, a scripted model and no exporter to OpenAI."""

import asyncio

import pytest
from agents import Agent, RunConfig, Runner, RunState, function_tool, set_trace_processors
from agents.testing import ScriptedModel, assistant_message, function_call
from openinference.instrumentation import using_session
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

from harness import PATIENCE, eventually, meanwhile
from transom_client.openai_agents import Approvals


@pytest.fixture(autouse=True)
def _no_upload():
    set_trace_processors([])


@pytest.fixture
def paid():
    return []


@pytest.fixture
def agent_that_asks(paid):
    @function_tool(needs_approval=True)
    def refund(amount: int) -> str:
        paid.append(amount)
        return f"Refunded {amount}"

    def build(*amounts):
        calls = [function_call("refund", {"amount": amount}, call_id=f"c{n}") for n, amount in enumerate(amounts)]
        return Agent("clerk", model=ScriptedModel([calls, [assistant_message("Done.")]]), tools=[refund])

    return build


def tool_replies(result):
    return {item["call_id"]: item["output"] for item in result.to_input_list() if "output" in item}


def test_several_calls_each_get_their_own_decision(agent_that_asks, paid, person, unique):
    running = meanwhile(Approvals().run_sync, agent_that_asks(1, 2), "Refund", run_id=unique, context={"user": 7})
    questions = {question["proposal"]["amount"]: question for question in person.asked(unique, 2)}

    assert person.decide(questions[1], "edit", proposal={"amount": 10}).status_code == 422
    person.decide(questions[1], "approve").raise_for_status()
    person.decide(questions[2], "reject", note="Too much").raise_for_status()

    result = running.result(PATIENCE)
    assert (paid, result.final_output, result.context_wrapper.context) == ([1], "Done.", {"user": 7})
    assert tool_replies(result) == {"c0": "Refunded 1", "c1": "Too much"}


def test_expiry_skips_the_tool(agent_that_asks, paid):
    result = Approvals(expires_in_ms=50).run_sync(agent_that_asks(900), "Refund")

    assert (paid, "expired" in tool_replies(result)["c0"]) == ([], True)


def test_an_agent_used_as_a_tool_asks_under_its_own_name(agent_that_asks, paid, person, unique):
    script = [[function_call("ask_clerk", {"input": "Refund"}, call_id="outer")], [assistant_message("Told.")]]
    lead = Agent("lead", model=ScriptedModel(script), tools=[agent_that_asks(900).as_tool("ask_clerk", "Refunds")])
    running = meanwhile(Approvals().run_sync, lead, "Refund", run_id=unique)

    person.answer(unique, "approve")

    assert (running.result(PATIENCE).final_output, paid) == ("Told.", [900])
    assert person.events(unique, "escalation.raised")[0]["actor"] == "clerk"


def test_a_saved_state_asks_the_same_question(agent_that_asks, paid, person, unique):
    agent = agent_that_asks(900)
    paused = asyncio.run(Runner.run(agent, "Refund"))
    saved = paused.to_state().to_string()
    asking = meanwhile(asyncio.run, Approvals().resume(paused, run_id=unique))
    person.answer(unique, "approve")
    asking.result(PATIENCE)

    restored = asyncio.run(RunState.from_string(agent, saved))
    result = Approvals(timeout=PATIENCE).run_sync(agent, restored, run_id=unique)

    assert (result.final_output, paid, len(person.events(unique, "escalation.raised"))) == ("Done.", [900], 1)


def test_a_streamed_run_is_resumed(agent_that_asks, paid, person, unique):
    async def stream(agent, given):
        result = Runner.run_streamed(agent, given)
        async for _ in result.stream_events():
            pass
        return await stream(agent, await Approvals().resume(result, run_id=unique)) if result.interruptions else result

    running = meanwhile(asyncio.run, stream(agent_that_asks(900), "Refund"))
    person.answer(unique, "approve")

    assert (running.result(PATIENCE).final_output, paid) == ("Done.", [900])


@pytest.mark.parametrize("naming", ["group", "session"])
def test_questions_land_in_the_run_of_the_spans(agent_that_asks, tracer_provider, person, unique, naming):
    def converse():
        if naming == "group":
            return Approvals().run_sync(agent_that_asks(900), "Refund", run_config=RunConfig(group_id=unique))
        with using_session(unique):
            return Approvals().run_sync(agent_that_asks(900), "Refund")

    OpenAIAgentsInstrumentor().instrument(tracer_provider=tracer_provider, exclusive_processor=True)
    try:
        running = meanwhile(converse)
        person.answer(unique, "approve")
        running.result(PATIENCE)
    finally:
        OpenAIAgentsInstrumentor().uninstrument()
    tracer_provider.force_flush()

    assert {packet["target"] for packet in eventually(lambda: person.packets(unique))} == {"clerk"}
    [question] = person.items("escalations", runId=unique)
    assert person.read("packets", question["packetId"] or "none")["escalationId"] == question["escalationId"]
    assert "Refunded 900" in str(person.events(unique))


def test_a_rule_holds_the_tool_until_the_last_approval(agent_that_asks, paid, unique, two_approvals):
    running = meanwhile(Approvals(agent="careful").run_sync, agent_that_asks(900), "Refund", run_id=unique)
    two_approvals(unique, running)

    running.result(PATIENCE)
    assert paid == [900]
