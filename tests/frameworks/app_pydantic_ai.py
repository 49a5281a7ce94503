"""A kitchen on Pydantic AI: parallel delegates, a handoff through an output function, and a retried tool."""

import asyncio

from opentelemetry import trace
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel


def instrument(setting):
    Agent.instrument_all()


def agent(name, *script, **options):
    """Each line of the script is an answer, a list of (tool, arguments), or an exception to raise."""
    lines = iter(script)

    async def reply(messages, info):
        line = next(lines)
        await asyncio.sleep(0.02)
        if isinstance(line, Exception):
            raise line
        return ModelResponse([TextPart(line)] if isinstance(line, str) else [ToolCallPart(*call) for call in line])

    return Agent(FunctionModel(reply), name=name, **options)


async def parallel_delegates():
    taster = agent("taster", "Needs salt.", "Needs salt.")
    chef = agent("chef", [("taste", {"dishes": []})], [("taste", {"dishes": ["soup", "stew"]})], "Add salt.")

    @chef.tool_plain
    async def taste(dishes: list[str]) -> list[str]:
        if not dishes:
            raise ModelRetry("Name a dish.")
        return [run.output for run in await asyncio.gather(*(taster.run(f"Taste the {dish}.") for dish in dishes))]

    await chef.run("Is dinner ready?")


async def handoff_by_output_function():
    baker = agent("baker", "Rye, ready at six.")

    async def to_baker(order: str) -> str:
        return (await baker.run(order)).output

    await agent("waiter", [("final_result", {"order": "One loaf"})], output_type=to_baker).run("Bread, please.")


async def failure_that_spreads():
    buyer = agent("buyer", ConnectionError("The market is closed."))
    chef = agent("chef", [("buy", {"item": "hake"})])

    @chef.tool_plain
    async def buy(item: str) -> str:
        return (await buyer.run(f"Buy {item}.")).output

    await chef.run("Cook fish.")


async def two_agents_in_one_request():
    with trace.get_tracer("kitchen").start_as_current_span("POST /menu"):
        dishes = await agent("chef", "Soup and hake.").run("Plan the menu.")
        await agent("sommelier", "Vinho verde.").run(dishes.output)
