"""A garage on Google ADK: workflow agents, a transfer by a tool of its own, and a target that does not exist."""

import asyncio

from google.adk import Event, Workflow
from google.adk.agents import LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, ToolContext, exit_loop
from google.adk.workflow import JoinNode
from google.genai.types import Content, GenerateContentResponseUsageMetadata, Part
from scripted import INPUT_TOKENS, MODEL, OUTPUT_TOKENS, spend

SETTINGS = {
    "": {},
    "content": {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"},
    "schema1": {"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1"},
}


def instrument(setting):
    """The framework uses the global tracer provider by itself."""


class Script(BaseLlm):
    """Each line is an answer, a list of (tool, arguments), or an exception to raise."""

    model: str = MODEL
    lines: list

    async def generate_content_async(self, llm_request, stream=False):
        line = self.lines.pop(0)
        await asyncio.sleep(0.02)
        if isinstance(line, Exception):
            raise line
        parts = (
            [Part(text=line)] if isinstance(line, str) else [Part.from_function_call(name=n, args=a) for n, a in line]
        )
        spend()
        usage = GenerateContentResponseUsageMetadata(
            prompt_token_count=INPUT_TOKENS,
            candidates_token_count=OUTPUT_TOKENS,
            total_token_count=INPUT_TOKENS + OUTPUT_TOKENS,
        )
        yield LlmResponse(content=Content(role="model", parts=parts), usage_metadata=usage)


def agent(name, *script, **options):
    return LlmAgent(name=name, model=Script(lines=list(script)), **options)


def transfer(name):
    return [("transfer_to_agent", {"agent_name": name})]


async def ask(root, *texts):
    runner = InMemoryRunner(root)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="driver")
    for text in texts:
        message = Content(role="user", parts=[Part(text=text)])
        async for _ in runner.run_async(user_id="driver", session_id=session.id, new_message=message):
            pass


async def workflow_agents():
    checks = ParallelAgent(name="checks", sub_agents=[agent("brakes", "Pads worn."), agent("tyres", "Tyres fine.")])
    tuning = LoopAgent(name="tuning", max_iterations=2, sub_agents=[agent("tuner", "Idle high.", "Idle fine.")])
    service = SequentialAgent(name="service", sub_agents=[checks, tuning, agent("billing", "That is 120.")])
    await ask(agent("reception", transfer("service"), sub_agents=[service]), "Service my car.")


async def transfer_by_own_tool():
    def call_out(place: str, tool_context: ToolContext) -> str:
        """Send the tow truck."""
        tool_context.actions.transfer_to_agent = "towing"
        return "Sent."

    towing = agent("towing", "Twenty minutes.", "Ten minutes now.")
    reception = agent("reception", [("call_out", {"place": "A28"})], tools=[call_out], sub_agents=[towing])
    await ask(reception, "I broke down.", "How much longer?")


async def unknown_target():
    await ask(agent("reception", transfer("paint_shop"), sub_agents=[agent("towing")]), "Paint it red.")


async def parallel_delegates():
    tools = [AgentTool(agent("parts", "In stock.")), AgentTool(agent("diary", "Tuesday."))]
    calls = [("parts", {"request": "Brake pads?"}), ("diary", {"request": "Next free day?"})]
    await ask(agent("reception", calls, "Come on Tuesday.", tools=tools), "When can you fit new pads?")


async def failure_in_a_sequence():
    steps = [agent("washer", "Washed."), agent("waxer", ConnectionError("The model is away.")), agent("billing")]
    await ask(SequentialAgent(name="valet", sub_agents=steps), "Clean my car.")


async def graph_workflow():
    await ask(
        Workflow(name="inspection", edges=[("START", agent("tester", "Passed."), agent("clerk", "Stamped."))]),
        "Test my car.",
    )


async def transfer_inside_a_sequence():
    mechanic = agent("mechanic", transfer("electrician"), sub_agents=[agent("electrician", "A blown fuse.")])
    await ask(SequentialAgent(name="repair", sub_agents=[mechanic, agent("billing", "That is 5.")]), "No lights.")


async def loop_that_exits():
    rounds = [
        agent("fitter", "Fitted.", "Refitted."),
        agent("checker", "Loose.", [("exit_loop", {})], tools=[exit_loop]),
    ]
    await ask(LoopAgent(name="fitting", sub_agents=[SequentialAgent(name="round", sub_agents=rounds)]), "Fit a towbar.")


async def loop_of_two():
    pair = [agent("fitter", "Fitted.", "Tightened.", "Greased."), agent("checker", "Loose.", "It squeaks.", "Good.")]
    await ask(LoopAgent(name="fitting", max_iterations=3, sub_agents=pair), "Fit a towbar.")


async def two_turns_of_a_sequence():
    steps = [agent("mechanic", "Pads changed.", "Bulb changed."), agent("billing", "That is 90.", "That is 5.")]
    await ask(SequentialAgent(name="repair", sub_agents=steps), "Change the pads.", "And the bulb.")


async def transfer_and_return():
    towing = agent("towing", transfer("reception"))
    await ask(agent("reception", transfer("towing"), "We do not tow boats.", sub_agents=[towing]), "Tow my boat.")


async def workflow_with_routing():
    def route(node_input: str):
        return Event(output=node_input, route="body" if "dent" in node_input else "engine")

    bodywork, billing = agent("bodywork", "Knocked out."), agent("billing", "That is 60.")
    edges = [
        ("START", agent("triage", "A dent in the door."), route),
        (route, {"engine": agent("mechanic"), "body": bodywork}),
        (bodywork, billing),
    ]
    await ask(Workflow(name="repair", edges=edges), "Somebody hit my car.")


async def workflow_with_a_join():
    """One branch is longer than the other."""
    intake, join = agent("intake", "A blue estate, due for its test."), JoinNode(name="results")
    edges = [
        ("START", intake),
        (intake, agent("brakes", "Pads worn."), agent("parts", "Pads are in stock."), join),
        (intake, agent("tyres", "Tyres fine."), join),
        (join, agent("clerk", "It passes with new pads.")),
    ]
    await ask(Workflow(name="inspection", edges=edges), "Test my car.")


async def workflow_with_function_nodes():
    def look_up(node_input: str):
        return {"plate": "AA-12-BB", "complaint": node_input}

    def invoice(node_input: str):
        return {"work": node_input, "total": 90}

    edges = [("START", look_up, agent("mechanic", "Pads changed."), invoice)]
    await ask(Workflow(name="repair", edges=edges), "The brakes squeal.")


async def workflow_with_a_loop():
    def decide(node_input: str):
        return Event(output=node_input, route="done" if node_input == "Good." else "again")

    fitter = agent("fitter", "Fitted.", "Tightened.")
    edges = [
        ("START", fitter, agent("checker", "Loose.", "Good."), decide),
        (decide, {"again": fitter, "done": agent("billing", "That is 200.")}),
    ]
    await ask(Workflow(name="fitting", edges=edges), "Fit a towbar.")


async def workflow_whose_function_fails():
    def invoice(node_input: str):
        raise ConnectionError("The till is off.")

    edges = [("START", agent("mechanic", "Pads changed."), invoice, agent("clerk"))]
    await ask(Workflow(name="repair", edges=edges), "The brakes squeal.")


async def workflow_inside_a_workflow():
    checks = Workflow(name="checks", edges=[("START", agent("brakes", "Pads worn."), agent("tyres", "Tyres fine."))])
    edges = [("START", agent("intake", "A blue estate."), checks, agent("clerk", "Stamped."))]
    await ask(Workflow(name="inspection", edges=edges), "Test my car.")
