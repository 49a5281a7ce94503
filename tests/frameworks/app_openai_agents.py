"""A clinic's front desk on the OpenAI Agents SDK. The model is a script behind the real Chat Completions client."""

import asyncio
import json
from uuid import uuid4

import httpx
from agents import (
    Agent,
    GuardrailFunctionOutput,
    OpenAIChatCompletionsModel,
    Runner,
    function_tool,
    handoff,
    output_guardrail,
    set_trace_processors,
    trace,
)
from openai import AsyncOpenAI
from openinference.instrumentation import using_session
from pydantic import BaseModel

SETTINGS = {"": {}, "openllmetry": {}}


def instrument(setting):
    # The SDK's own processor would upload to OpenAI.
    set_trace_processors([])
    if setting == "openllmetry":
        from opentelemetry.instrumentation.openai_agents import OpenAIAgentsInstrumentor
    else:
        from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
    OpenAIAgentsInstrumentor().instrument()


def agent(name, *script, **options):
    """Each line of the script is an answer, a list of (tool, arguments), or an HTTP status to fail with."""
    lines = iter(script)

    async def reply(request):
        await asyncio.sleep(0.02)
        line = next(lines)
        if isinstance(line, int):
            return httpx.Response(line, json={"error": {"message": "The model is overloaded."}})
        message = {"role": "assistant", "content": line}
        if isinstance(line, list):
            calls = [{"name": tool, "arguments": json.dumps(arguments)} for tool, arguments in line]
            message |= {
                "content": None,
                "tool_calls": [{"id": uuid4().hex, "type": "function", "function": c} for c in calls],
            }
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        return httpx.Response(
            200, json={"id": "c", "object": "chat.completion", "created": 0, "model": "script", "choices": [choice]}
        )

    http = httpx.AsyncClient(transport=httpx.MockTransport(reply))
    client = AsyncOpenAI(api_key="none", base_url="http://llm.example/v1", http_client=http, max_retries=0)
    return Agent(name=name, model=OpenAIChatCompletionsModel("script", client), **options)


class Referral(BaseModel):
    reason: str


@function_tool
def free_slots(day: str) -> str:
    return "09:30"


async def custom_handoff_and_parallel_delegates():
    pharmacist = agent("Pharmacist", "No interaction.", "No interaction.")
    insurer = agent("Insurer", 503)
    nurse = agent(
        "Duty Nurse",
        [
            ("check_drug", {"input": "Ibuprofen?"}),
            ("check_drug", {"input": "Codeine?"}),
            ("cover", {"input": "Covered?"}),
        ],
        "Take ibuprofen.",
        tools=[pharmacist.as_tool("check_drug", "Ask about a drug"), insurer.as_tool("cover", "Ask about cover")],
    )
    escalate = handoff(nurse, tool_name_override="escalate", input_type=Referral, on_handoff=lambda context, data: None)
    desk = agent("Reception", [("escalate", {"reason": "Sprained ankle"})], handoffs=[escalate])
    with trace("Clinic"):
        await Runner.run(desk, "My ankle hurts.")


async def two_handoffs_at_once():
    doctor, dentist = agent("Doctor", "Come at nine."), agent("Dentist", "Come at ten.")
    desk = agent("Reception", [("transfer_to_doctor", {}), ("transfer_to_dentist", {})], handoffs=[doctor, dentist])
    await Runner.run(desk, "My jaw hurts.")


async def unknown_target():
    desk = agent("Reception", [("transfer_to_surgeon", {})], handoffs=[agent("Doctor")])
    await Runner.run(desk, "I need surgery.")


async def failing_handoff_callback():
    def page(context):
        raise ConnectionError("The pager is off.")

    desk = agent("Reception", [("transfer_to_doctor", {})], handoffs=[handoff(agent("Doctor"), on_handoff=page)])
    await Runner.run(desk, "Call the doctor.")


async def output_guardrail_trips():
    @output_guardrail
    def no_diagnosis(context, agent, output):
        return GuardrailFunctionOutput(None, tripwire_triggered=True)

    nurse = agent("Nurse", "It is broken.", output_guardrails=[no_diagnosis])
    await Runner.run(agent("Reception", [("transfer_to_nurse", {})], handoffs=[nurse]), "Is it broken?")


async def too_many_turns():
    booker = agent("Booker", *[[("free_slots", {"day": "Monday"})]] * 5, tools=[free_slots])
    await Runner.run(agent("Reception", [("transfer_to_booker", {})], handoffs=[booker]), "Book me in.", max_turns=3)


async def model_fails():
    await Runner.run(agent("Reception", [("transfer_to_doctor", {})], handoffs=[agent("Doctor", 503)]), "Hello?")


async def pipeline_in_a_session():
    scribe, coder = agent("Scribe", "Ankle sprain.", "Ankle sprain, left."), agent("Coder", "S93.4")
    with using_session("visit-12"):
        with trace("Notes"):
            await Runner.run(coder, (await Runner.run(scribe, "Write up the visit.")).final_output)
        with trace("Notes"):
            await Runner.run(scribe, "Say which ankle.")


async def delegate_that_needs_approval():
    @function_tool(needs_approval=True)
    def prescribe(drug: str) -> str:
        return "Prescribed."

    doctor = agent("Doctor", [("prescribe", {"drug": "codeine"})], "Codeine it is.", tools=[prescribe])
    nurse = agent("Nurse", [("ask", {"input": "Painkillers?"})], "Collect it.", tools=[doctor.as_tool("ask", "Ask")])
    with trace("Clinic"):
        paused = await Runner.run(nurse, "It still hurts.")
        state = paused.to_state()
        state.approve(paused.interruptions[0])
        await Runner.run(nurse, state)
