"""A library on AutoGen AgentChat: swarms with custom handoffs, agents and teams as tools, a round robin."""

import json
from uuid import uuid4

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import Handoff
from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat, Swarm
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import FunctionCall
from autogen_core.models import ChatCompletionClient, CreateResult, RequestUsage
from opentelemetry import trace

USAGE = RequestUsage(prompt_tokens=10, completion_tokens=5)


def instrument(setting):
    """The framework uses the global tracer provider by itself."""


class Script(ChatCompletionClient):
    """Each line is an answer, a list of (tool, arguments), or an exception to raise."""

    model_info = capabilities = {"vision": False, "function_calling": True, "json_output": False, "family": "unknown"}
    create_stream = close = actual_usage = total_usage = count_tokens = remaining_tokens = None

    def __init__(self, lines):
        self.lines = iter(lines)

    async def create(self, messages, **options):
        line = next(self.lines)
        if isinstance(line, Exception):
            raise line
        if isinstance(line, list):
            line = [FunctionCall(uuid4().hex, json.dumps(arguments), name) for name, arguments in line]
        return CreateResult(finish_reason="stop", content=line, usage=USAGE, cached=False)


def agent(name, *script, **options):
    return AssistantAgent(name, Script(script), **options)


def swarm(*agents):
    return Swarm(list(agents), termination_condition=TextMentionTermination("Goodbye"))


async def custom_handoffs():
    fetch = Handoff(
        target="Stacks", name="fetch_book", description="Have a book fetched.", message="Fetch Middlemarch."
    )
    desk = agent("Desk", [("fetch_book", {})], "Here it is. Goodbye", handoffs=[fetch])
    await swarm(desk, agent("Stacks", [("transfer_to_desk", {})], handoffs=["Desk"])).run(task="I want Middlemarch.")


async def inside_a_request():
    with trace.get_tracer("library").start_as_current_span("POST /loans"):
        await custom_handoffs()


async def two_handoffs_at_once():
    desk = agent("Desk", [("transfer_to_fines", {}), ("transfer_to_stacks", {})], handoffs=["Fines", "Stacks"])
    await swarm(desk, agent("Fines", "You owe 2. Goodbye"), agent("Stacks")).run(task="Do I owe anything?")


async def unknown_target():
    desk = agent("Desk", [("transfer_to_bindery", {})], handoffs=["Bindery"])
    await swarm(desk, agent("Stacks")).run(task="This book is falling apart.")


async def agents_and_teams_as_tools():
    pair = RoundRobinGroupChat(
        [agent("Reader", "A classic."), agent("Critic", "Too long.")], termination_condition=MaxMessageTermination(3)
    )
    tools = [
        AgentTool(agent("Catalogue", "Shelf 12.")),
        AgentTool(agent("Archive", ConnectionError("The archive is offline."))),
        TeamTool(pair, "opinions", "Ask the reading group."),
    ]
    calls = [[(name, {"task": "Middlemarch"})] for name in ("Catalogue", "Archive", "opinions")]
    desk = agent("Desk", *calls, "Shelf 12. Goodbye", tools=tools, max_tool_iterations=4)
    await swarm(desk).run(task="Where is Middlemarch, and is it good?")


async def round_robin():
    writer, editor = (
        agent("Writer", "Open late on Fridays.", "Open until nine on Fridays."),
        agent("Editor", "How late?", "Good."),
    )
    await RoundRobinGroupChat([writer, editor], termination_condition=MaxMessageTermination(5)).run(
        task="Write a notice."
    )


async def agent_without_a_team():
    desk = agent("Desk", [("Catalogue", {"task": "Emma"})], tools=[AgentTool(agent("Catalogue", "Shelf 3."))])
    await desk.run(task="Where is Emma?")
