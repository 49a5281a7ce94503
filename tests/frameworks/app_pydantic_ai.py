"""A kitchen on Pydantic AI: parallel delegates, a handoff through an output function, and a retried tool."""

import asyncio

from opentelemetry import trace
from pydantic import BaseModel
from pydantic_ai import Agent, ModelRetry, RequestUsage, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from scripted import INPUT_TOKENS, MODEL, OUTPUT_TOKENS, spend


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
        spend()
        parts = [TextPart(line)] if isinstance(line, str) else [ToolCallPart(*call) for call in line]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=INPUT_TOKENS, output_tokens=OUTPUT_TOKENS))

    return Agent(FunctionModel(reply, model_name=MODEL), name=name, **options)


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


async def nested_delegation():
    """Each delegate adds its usage to its caller's, as the framework's manual advises."""
    grocer = agent("grocer", "Hake is 14 a kilo.")
    buyer = agent("buyer", [("ask_price", {"item": "hake"})], "Two kilos for 28.")
    chef = agent("chef", [("buy", {"item": "hake"})], "Hake tonight.")

    @buyer.tool
    async def ask_price(context: RunContext, item: str) -> str:
        return (await grocer.run(f"What does {item} cost?", usage=context.usage)).output

    @chef.tool
    async def buy(context: RunContext, item: str) -> str:
        return (await buyer.run(f"Buy {item}.", usage=context.usage)).output

    await chef.run("Cook fish.")


async def handoff_with_the_history():
    order = await agent("waiter", "One soup for table four.").run("Soup, please.")
    await agent("chef", "Ready in ten minutes.").run(
        message_history=order.all_messages(), user_prompt="Cook the order."
    )


async def handoff_in_code_with_no_shared_trace():
    dishes = await agent("chef", "Soup and hake.").run("Plan the menu.")
    await agent("sommelier", "Vinho verde.").run(dishes.output)


async def three_turns():
    waiter, history = agent("waiter", "Soup or hake.", "It is leek.", "One soup."), None
    for text in ("What is there?", "Which soup?", "I will have it."):
        history = (await waiter.run(text, message_history=history)).all_messages()


class Menu(BaseModel):
    dishes: list[str]
    price: int


async def structured_output():
    chef = agent("chef", [("final_result", {"dishes": ["soup", "hake"], "price": 24})], output_type=Menu)
    with trace.get_tracer("kitchen").start_as_current_span("POST /menu"):
        menu = (await chef.run("Plan the menu.")).output
        await agent("printer", "Printed.").run(f"Print this menu: {menu.model_dump_json()}")


async def priced(*prices):
    answers = [[("final_result", {"dishes": ["soup"], "price": price})] for price in prices]
    await agent("chef", *answers, output_type=Menu).run("Plan the menu.")


async def output_retry_that_mends():
    await priced("cheap", 9)


async def output_retry_that_gives_up():
    await priced("cheap", "very cheap")
