"""A library on AutoGen AgentChat: swarms, agents and teams as tools, round robins, selectors and graphs."""

import asyncio
import json
from uuid import uuid4

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import Handoff
from autogen_agentchat.conditions import HandoffTermination, MaxMessageTermination, TextMentionTermination
from autogen_agentchat.messages import HandoffMessage
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import FunctionCall
from autogen_core.models import ChatCompletionClient, CreateResult, RequestUsage
from opentelemetry import trace
from scripted import INPUT_TOKENS, OUTPUT_TOKENS, spend

USAGE = RequestUsage(prompt_tokens=INPUT_TOKENS, completion_tokens=OUTPUT_TOKENS)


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
        await asyncio.sleep(0.02)
        if isinstance(line, Exception):
            raise line
        spend()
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


def team(kind, *agents, **options):
    return kind(list(agents), termination_condition=TextMentionTermination("Goodbye"), **options)


async def round_robin_of_three_laps():
    writer = agent("Writer", "Open late.", "Open late on Fridays.", "Open until nine on Fridays.")
    checker = agent("Checker", "Which day?", "Which hour?", "That is right.")
    editor = agent("Editor", "Add the day.", "Add the hour.", "Print it. Goodbye")
    await team(RoundRobinGroupChat, writer, checker, editor).run(task="Write a notice.")


async def round_robin_that_fails():
    editor = agent("Editor", ConnectionError("The model is away."))
    await team(RoundRobinGroupChat, agent("Writer", "Open late."), editor).run(task="Write a notice.")


async def round_robin_run_twice():
    writer, editor = agent("Writer", "Open late.", "Shut on Sunday."), agent("Editor", "Good. Goodbye", "Fine. Goodbye")
    pair = team(RoundRobinGroupChat, writer, editor)
    await pair.run(task="Write a notice.")
    await pair.run(task="Write one about Sunday.")


async def swarm_run_twice():
    desk = agent("Desk", [("transfer_to_stacks", {})], handoffs=["Stacks"])
    staff = swarm(desk, agent("Stacks", "Here it is. Goodbye", "That one too. Goodbye"))
    await staff.run(task="I want Middlemarch.")
    await staff.run(task="And Emma.")


async def swarm_that_asks_the_user():
    desk = agent("Desk", [("transfer_to_user", {})], [("transfer_to_stacks", {})], handoffs=["user", "Stacks"])
    until = HandoffTermination("user") | TextMentionTermination("Goodbye")
    staff = Swarm([desk, agent("Stacks", "Here it is. Goodbye")], termination_condition=until)
    await staff.run(task="I want a book.")
    await staff.run(task=HandoffMessage(source="user", target="Desk", content="Middlemarch."))


def researchers():
    def shelf(title: str) -> str:
        """Find a book."""
        return "Shelf 12."

    return (
        agent("Planner", "Find it, then review it.", "Now the review.", "All done. Goodbye"),
        agent("Reviewer", "A classic."),
        agent("Finder", [("shelf", {"title": "Middlemarch"})], tools=[shelf]),
    )


SPEAKERS = ["Planner", "Finder", "Planner", "Reviewer", "Planner"]


async def selector_with_a_model():
    await team(SelectorGroupChat, *researchers(), model_client=Script(SPEAKERS)).run(task="Is Middlemarch good?")


async def selector_with_a_function():
    speakers = iter(SPEAKERS)
    chat = team(SelectorGroupChat, *researchers(), model_client=Script([]), selector_func=lambda _: next(speakers))
    await chat.run(task="Is Middlemarch good?")


async def flow(agents, *edges):
    builder = DiGraphBuilder()
    for each in agents:
        builder.add_node(each)
    for edge in edges:
        builder.add_edge(*edge)
    graph = builder.set_entry_point(agents[0]).build()
    await GraphFlow(agents, graph=graph, termination_condition=MaxMessageTermination(20)).run(task="Write a notice.")


def notice_makers():
    answers = {"Writer": "Open late.", "Grammar": "No mistakes.", "Style": "Too curt.", "Printer": "Printed."}
    return [agent(name, answer) for name, answer in answers.items()]


async def graph_with_a_join():
    await flow(
        notice_makers(), ("Writer", "Grammar"), ("Writer", "Style"), ("Grammar", "Printer"), ("Style", "Printer")
    )


async def graph_with_a_loop():
    agents = [agent("Writer", "Open late.", "Open until nine."), agent("Editor", "REVISE", "APPROVE")]
    edges = ("Writer", "Editor"), ("Editor", "Writer", "REVISE"), ("Editor", "Printer", "APPROVE")
    await flow([*agents, agent("Printer", "Printed.")], *edges)
