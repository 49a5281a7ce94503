"""A clinic's front desk on the OpenAI Agents SDK. The model is a script behind the real OpenAI client."""

import asyncio
import contextlib

from agents import (
    Agent,
    GuardrailFunctionOutput,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Runner,
    function_tool,
    handoff,
    output_guardrail,
    set_trace_processors,
    trace,
)
from openai import AsyncOpenAI, DefaultAsyncHttpxClient
from openinference.instrumentation import using_session
from pydantic import BaseModel
from scripted import MODEL, openai_url

SETTINGS = {"": {}, "openllmetry": {}}


def instrument(setting):
    # The SDK's own processor would upload to OpenAI.
    set_trace_processors([])
    if setting == "openllmetry":
        from opentelemetry.instrumentation.openai_agents import OpenAIAgentsInstrumentor
    else:
        from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
    OpenAIAgentsInstrumentor().instrument()


HTTP = DefaultAsyncHttpxClient()


def agent(name, *script, api=OpenAIResponsesModel, **options):
    client = AsyncOpenAI(api_key="none", base_url=openai_url(*script), http_client=HTTP, max_retries=0)
    return Agent(name=name, instructions=f"You are the clinic's {name}.", model=api(MODEL, client), **options)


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


async def handoff_and_return():
    desk = agent("Reception", [("transfer_to_booker", {})], "See you on Monday.")
    script = [("free_slots", {"day": "Monday"})], [("transfer_to_reception", {})]
    desk.handoffs = [agent("Booker", *script, tools=[free_slots], handoffs=[desk])]
    await Runner.run(desk, "Book me in.")


async def streamed_handoff():
    desk = agent("Reception", [("transfer_to_doctor", {})], handoffs=[agent("Doctor", "Rest it.")])
    async for _ in Runner.run_streamed(desk, "My ankle hurts.").stream_events():
        pass


async def chat_completions():
    api = OpenAIChatCompletionsModel
    pharmacist = agent("Pharmacist", "No interaction.", api=api).as_tool("check_drug", "Ask about a drug")
    doctor = agent("Doctor", [("check_drug", {"input": "Codeine?"})], "Codeine.", tools=[pharmacist], api=api)
    await Runner.run(agent("Reception", [("transfer_to_doctor", {})], handoffs=[doctor], api=api), "It hurts.")


async def nested_delegates():
    pharmacist = agent("Pharmacist", "No interaction.").as_tool("check_drug", "Ask about a drug")
    doctor = agent("Doctor", [("check_drug", {"input": "Codeine with statins?"})], "Codeine.", tools=[pharmacist])
    nurse = agent("Nurse", [("ask", {"input": "Painkillers?"})], "Take codeine.", tools=[doctor.as_tool("ask", "Ask")])
    await Runner.run(nurse, "It still hurts.")


async def parallel_delegates():
    tools = [
        agent(name, answer).as_tool(name.lower(), "Ask") for name, answer in [("Lab", "Normal."), ("Xray", "Whole.")]
    ]
    calls = [("lab", {"input": "Blood count?"}), ("xray", {"input": "Left ankle?"})]
    await Runner.run(agent("Doctor", calls, "Only a sprain.", tools=tools), "What is wrong with me?")


async def tool_error_that_is_survived():
    @function_tool
    def records(patient: str) -> str:
        raise ConnectionError("The archive is offline.")

    nurse = agent("Nurse", [("records", {"patient": "P-7"})], "Tell me your history.", tools=[records])
    await Runner.run(agent("Reception", [("transfer_to_nurse", {})], handoffs=[nurse]), "I am here for a check-up.")


async def pipeline_in_code():
    class Code(BaseModel):
        code: str
        billable: bool

    coder = agent("Coder", '{"code": "S93.4", "billable": true}', output_type=Code)
    with trace("Billing"):
        notes = await Runner.run(agent("Scribe", "A sprain of the left ankle."), "Write up the visit.")
        coded = await Runner.run(coder, f"Find the code for: {notes.final_output}")
        await Runner.run(agent("Biller", "That is 80."), f"Bill {coded.final_output.code}.")


async def parallel_opinions_and_a_picker():
    doctors = [agent("Surgeon", "Operate next week."), agent("Physio", "Six weeks of exercises.")]
    with trace("Opinions"):
        opinions = await asyncio.gather(
            *(Runner.run(each, "How should a torn ligament be treated?") for each in doctors)
        )
        await Runner.run(agent("Consultant", "Exercises first."), "\n".join(each.final_output for each in opinions))


async def judge_loop():
    writer = agent("Writer", "Rest the ankle.", "Rest the ankle for a week.", "Rest it for a week, and use ice.")
    judge = agent("Judge", "Say for how long.", "Mention the swelling.", "Good.")
    items = [{"role": "user", "content": "Write a leaflet on sprains."}]
    with trace("Leaflet"):
        while True:
            items = (await Runner.run(writer, items)).to_input_list()
            verdict = (await Runner.run(judge, items)).final_output
            if verdict == "Good.":
                break
            items.append({"role": "user", "content": f"Feedback: {verdict}"})


async def converse(each_turn):
    speaker = agent("Reception", [("transfer_to_doctor", {})], handoffs=[agent("Doctor", "Rest it.", "For a week.")])
    items = []
    for text in ("My ankle hurts.", "For how long?"):
        with each_turn():
            result = await Runner.run(speaker, [*items, {"role": "user", "content": text}])
        speaker, items = result.last_agent, result.to_input_list()


async def two_turns_in_one_trace():
    with trace("Clinic"):
        await converse(contextlib.nullcontext)


async def two_turns_in_a_group():
    await converse(lambda: trace("Clinic", group_id="visit-13"))
