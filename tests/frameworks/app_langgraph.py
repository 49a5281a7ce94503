"""A travel agency on LangGraph: swarms, handoff tools of its own, agents as tools and nested teams."""

import operator
import time
from typing import Annotated, TypedDict
from uuid import uuid4

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from langgraph.types import Command, Send, interrupt
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm

SETTINGS = {"": {}, "openllmetry": {}}
VARIABLES = {"LANGSMITH_TRACING": "false"}


def instrument(setting):
    if setting == "openllmetry":
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor
    else:
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
    Instrumentor().instrument()


class Script(BaseChatModel):
    """Each line is an answer, a list of (tool, arguments), or an exception to raise."""

    lines: list
    _llm_type = "script"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        line = self.lines.pop(0)
        time.sleep(0.02)
        if isinstance(line, Exception):
            raise line
        calls = (
            [] if isinstance(line, str) else [{"name": name, "args": args, "id": uuid4().hex} for name, args in line]
        )
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else line, tool_calls=calls))])


def agent(name, *script, tools=()):
    return create_agent(Script(lines=list(script)), list(tools), name=name)


def ask(graph, text, thread=None):
    return graph.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": thread}} if thread else {})


def swarm_over_two_turns():
    to_hotels = create_handoff_tool(agent_name="hotel_agent", name="ask_about_rooms")
    to_flights = create_handoff_tool(agent_name="flight_agent")
    flights = agent("flight_agent", [("ask_about_rooms", {})], "Moved to Friday.", tools=[to_hotels])
    hotels = agent("hotel_agent", "Booked the Astoria.", [("transfer_to_flight_agent", {})], tools=[to_flights])
    swarm = create_swarm([flights, hotels], default_active_agent="flight_agent").compile(InMemorySaver())
    ask(swarm, "A room in Porto, please.", "trip-1")
    ask(swarm, "Now move my flight.", "trip-1")


@tool
def pass_on(desk: str, task: str, runtime: ToolRuntime) -> Command:
    """Give the customer to another desk."""
    note = ToolMessage(task, tool_call_id=runtime.tool_call_id)
    return Command(goto=desk, graph=Command.PARENT, update={"messages": [*runtime.state["messages"], note]})


def desks(*agents):
    graph = StateGraph(MessagesState)
    for each in agents:
        graph.add_node(each.name, each)
    return graph.add_edge(START, agents[0].name).compile(name="desks")


def own_handoff_tool():
    concierge = agent(
        "concierge", [("pass_on", {"desk": "visas", "task": "Check the rules for Peru"})], tools=[pass_on]
    )
    ask(desks(concierge, agent("visas", "No visa is needed.")), "Do I need a visa?")


def unknown_target():
    concierge = agent("concierge", [("pass_on", {"desk": "cruises", "task": "Find a cruise"})], tools=[pass_on])
    ask(desks(concierge, agent("visas")), "I want a cruise.")


def agents_as_tools():
    weather, events = agent("weather", "Sunny.", "Sunny."), agent("events", TimeoutError("The model timed out."))

    @tool
    def forecast(city: str) -> str:
        """Ask for the weather."""
        return ask(weather, f"Weather in {city}?")["messages"][-1].content

    @tool
    def whats_on(city: str) -> str:
        """Ask what is on."""
        try:
            return ask(events, f"What is on in {city}?")["messages"][-1].content
        except TimeoutError:
            return "Unknown."

    calls = [("forecast", {"city": "Porto"}), ("forecast", {"city": "Faro"}), ("whats_on", {"city": "Porto"})]
    ask(agent("planner", calls, "Go to Porto.", tools=[forecast, whats_on]), "Porto or Faro?")


def nested_teams():
    rail = agent("rail", "The 09:10 train.")
    script = Script(lines=[[("transfer_to_rail", {})], "Take the train."])
    transport = create_supervisor([rail], model=script, supervisor_name="transport_lead").compile(name="transport")
    script = Script(lines=[[("transfer_to_transport", {})], "Your train is at 09:10."])
    ask(
        create_supervisor([transport], model=script, supervisor_name="director").compile(name="agency"),
        "Get me to Faro.",
    )


class Quotes(TypedDict):
    city: str
    prices: Annotated[list, operator.add]


def map_reduce():
    model = Script(lines=["Ask three hotels.", "90", "90", "90", "All cost 90."])
    graph = StateGraph(Quotes)
    graph.add_node("plan", lambda state: {"city": model.invoke(state["city"]) and state["city"]})
    graph.add_node("quote", lambda hotel: {"prices": [model.invoke(f"Price of {hotel['hotel']}?").content]})
    graph.add_node("compare", lambda state: {"city": model.invoke(str(state["prices"])).content})
    graph.add_edge(START, "plan").add_edge("quote", "compare")
    graph.add_conditional_edges(
        "plan", lambda state: [Send("quote", {"hotel": name}) for name in ("Astoria", "Bessa", "Carris")]
    )
    graph.compile(name="prices").invoke({"city": "Porto"})


def nodes_that_return_commands():
    model = Script(lines=["refunds", "Refunded."])

    def router(state):
        return Command(goto=model.invoke(state["messages"]).content)

    def refunds(state):
        interrupt("Refund 300?")
        return Command(goto=END, update={"messages": [model.invoke(state["messages"])]})

    graph = StateGraph(MessagesState).add_node(router).add_node(refunds).add_edge(START, "router")
    graph = graph.compile(InMemorySaver(), name="complaints")
    ask(graph, "I want my money back.", "trip-2")
    graph.invoke(Command(resume=True), {"configurable": {"thread_id": "trip-2"}})


def one_agent_built_by_hand():
    @tool
    def rate(currency: str) -> str:
        """Look up an exchange rate."""
        return "4.1"

    model = Script(lines=[[("rate", {"currency": "PEN"})], "4.1 soles to the euro."])
    graph = StateGraph(MessagesState).add_node("cashier", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([rate])).add_edge(START, "cashier").add_edge("tools", "cashier")
    ask(graph.add_conditional_edges("cashier", tools_condition).compile(), "What is the rate for Peru?")


def delegate_that_pauses():
    @tool
    def pay(amount: int) -> str:
        """Charge the card."""
        return interrupt(f"Charge {amount}?")

    cashier = agent("cashier", [("pay", {"amount": 300})], "Paid.", tools=[pay])

    @tool
    def ask_payment_agent(request: str) -> str:
        """Have the trip paid for."""
        return cashier.invoke({"messages": [("user", request)]})["messages"][-1].content

    script = Script(lines=[[("ask_payment_agent", {"request": "Pay for Porto."})], "All booked."])
    booker = create_react_agent(script, [ask_payment_agent], name="booker", checkpointer=InMemorySaver())
    ask(booker, "Book Porto.", "trip-3")
    booker.invoke(Command(resume="yes"), {"configurable": {"thread_id": "trip-3"}})


def subgraph_that_leaves():
    model = Script(lines=["This is for insurance.", "You are covered."])

    def decide(state):
        return Command(goto="insurance", graph=Command.PARENT, update={"messages": [model.invoke(state["messages"])]})

    front = StateGraph(MessagesState).add_node(decide).add_edge(START, "decide").compile(name="front")
    cover = StateGraph(MessagesState).add_node("chatbot", lambda state: {"messages": [model.invoke(state["messages"])]})
    ask(desks(front, cover.add_edge(START, "chatbot").compile(name="insurance")), "My bag is lost.")


def lost_and_asked_again():
    script = Script(lines=[[("transfer_to_rail", {}), ("transfer_to_rail", {})], [("transfer_to_rail", {})], "Done."])
    team = create_supervisor([agent("rail", "09:10.", "11:10.", "13:10.")], model=script, parallel_tool_calls=True)
    ask(team.compile(), "Trains to Faro?")


def endless_tool_loop():
    @tool
    def search() -> str:
        """Look for a deal."""
        return "Nothing."

    hunter = agent("hunter", *[[("search", {})]] * 9, tools=[search])
    hunter.invoke({"messages": [("user", "Find a deal.")]}, {"recursion_limit": 4})
