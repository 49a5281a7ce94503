"""A travel agency on LangGraph: swarms, handoff tools of its own, agents as tools and nested teams."""

import operator
from typing import Annotated, TypedDict

import httpx
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware, PIIMiddleware, before_model
from langchain.tools import ToolException, ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from langgraph.types import Command, Send, interrupt
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm
from openai import APIError
from scripted import MODEL, openai_url

SETTINGS = {"": {}, "openllmetry": {}}
VARIABLES = {"LANGSMITH_TRACING": "false", "LANGCHAIN_OPENAI_TCP_KEEPALIVE": "0"}


def instrument(setting):
    if setting == "openllmetry":
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor
    else:
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
    Instrumentor().instrument()


CLIENTS = {"http_client": httpx.Client(), "http_async_client": httpx.AsyncClient()}


def chat(url):
    return ChatOpenAI(model=MODEL, base_url=url, api_key="none", max_retries=0, stream_usage=True, **CLIENTS)


def says(*lines):
    return chat(openai_url(*lines))


def agent(name, *script, tools=(), **options):
    return create_agent(says(*script), list(tools), name=name, **options)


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
    weather, events = agent("weather", "Sunny.", "Sunny."), agent("events", 503)

    @tool
    def forecast(city: str) -> str:
        """Ask for the weather."""
        return ask(weather, f"Weather in {city}?")["messages"][-1].content

    @tool
    def whats_on(city: str) -> str:
        """Ask what is on."""
        try:
            return ask(events, f"What is on in {city}?")["messages"][-1].content
        except APIError:
            return "Unknown."

    calls = [("forecast", {"city": "Porto"}), ("forecast", {"city": "Faro"}), ("whats_on", {"city": "Porto"})]
    ask(agent("planner", calls, "Go to Porto.", tools=[forecast, whats_on]), "Porto or Faro?")


def nested_teams():
    rail = agent("rail", "The 09:10 train.")
    script = says([("transfer_to_rail", {})], "Take the train.")
    transport = create_supervisor([rail], model=script, supervisor_name="transport_lead").compile(name="transport")
    script = says([("transfer_to_transport", {})], "Your train is at 09:10.")
    ask(
        create_supervisor([transport], model=script, supervisor_name="director").compile(name="agency"),
        "Get me to Faro.",
    )


class Quotes(TypedDict):
    city: str
    prices: Annotated[list, operator.add]


def map_reduce():
    model = says("Ask three hotels.", "90", "90", "90", "All cost 90.")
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
    model = says("refunds", "Refunded.")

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

    model = says([("rate", {"currency": "PEN"})], "4.1 soles to the euro.")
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

    script = says([("ask_payment_agent", {"request": "Pay for Porto."})], "All booked.")
    booker = create_react_agent(script, [ask_payment_agent], name="booker", checkpointer=InMemorySaver())
    ask(booker, "Book Porto.", "trip-3")
    booker.invoke(Command(resume="yes"), {"configurable": {"thread_id": "trip-3"}})


def subgraph_that_leaves():
    model = says("This is for insurance.", "You are covered.")

    def decide(state):
        return Command(goto="insurance", graph=Command.PARENT, update={"messages": [model.invoke(state["messages"])]})

    front = StateGraph(MessagesState).add_node(decide).add_edge(START, "decide").compile(name="front")
    cover = StateGraph(MessagesState).add_node("chatbot", lambda state: {"messages": [model.invoke(state["messages"])]})
    ask(desks(front, cover.add_edge(START, "chatbot").compile(name="insurance")), "My bag is lost.")


def lost_and_asked_again():
    script = says([("transfer_to_rail", {}), ("transfer_to_rail", {})], [("transfer_to_rail", {})], "Done.")
    team = create_supervisor([agent("rail", "09:10.", "11:10.", "13:10.")], model=script, parallel_tool_calls=True)
    ask(team.compile(), "Trains to Faro?")


def endless_tool_loop():
    @tool
    def search() -> str:
        """Look for a deal."""
        return "Nothing."

    hunter = agent("hunter", *[[("search", {})]] * 9, tools=[search])
    hunter.invoke({"messages": [("user", "Find a deal.")]}, {"recursion_limit": 4})


@tool
def timetable(city: str) -> str:
    """Look up the trains to a city."""
    return f"Trains to {city} leave at 09:10 and 11:10."


def rail_agent(name="rail", **options):
    return agent(name, [("timetable", {"city": "Faro"})], "Take the 09:10 to Faro.", tools=[timetable], **options)


def agent_alone():
    ask(rail_agent(), "When is the train to Faro?")


def agent_without_a_name():
    ask(rail_agent(None), "When is the train to Faro?")


def agent_over_two_turns():
    guide = agent("guide", "See the cathedral.", "It opens at nine.", checkpointer=InMemorySaver())
    ask(guide, "What should I see in Porto?", "trip-4")
    ask(guide, "When does it open?", "trip-4")


def agent_with_middleware():
    @before_model
    def log_request(state, runtime):
        return None

    middleware = [log_request, ModelCallLimitMiddleware(run_limit=5), PIIMiddleware("email")]
    ask(rail_agent(middleware=middleware), "When is the train to Faro?")


def agent_with_approval_middleware():
    rail = rail_agent(middleware=[HumanInTheLoopMiddleware({"timetable": True})], checkpointer=InMemorySaver())
    ask(rail, "When is the train to Faro?", "trip-5")
    rail.invoke(Command(resume={"decisions": [{"type": "approve"}]}), {"configurable": {"thread_id": "trip-5"}})


def agent_that_survives_a_tool_error():
    @tool
    def seats(train: str) -> str:
        """Count the free seats."""
        raise ToolException("The seat map is offline.")

    seats.handle_tool_error = True
    ask(agent("rail", [("seats", {"train": "09:10"})], "Ask at the station.", tools=[seats]), "Is there a seat?")


def agents_as_nodes():
    """The second node's name is not its agent's, and the third agent has none."""
    nodes = [
        ("rail", rail_agent()),
        ("lodging", agent("hotel_agent", "The Astoria.")),
        ("summary", agent(None, "Set.")),
    ]
    ask(StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "rail").compile(), "Get me to Faro.")


def agents_called_inside_nodes():
    """The first agent has its node's name, the second another, and the third none."""

    def calling(inner):
        return lambda state: {"messages": inner.invoke(state)["messages"][-1:]}

    agents = {"rail": rail_agent(), "lodging": agent("hotel_agent", "The Astoria."), "summary": agent(None, "Set.")}
    graph = StateGraph(MessagesState).add_sequence([(name, calling(each)) for name, each in agents.items()])
    ask(graph.add_edge(START, "rail").compile(), "Get me to Faro.")


def supervisor_that_comes_back():
    script = says([("transfer_to_rail", {})], [("transfer_to_hotels", {})], "The 09:10, then the Astoria.")
    team = create_supervisor([rail_agent(), agent("hotels", "The Astoria.")], model=script)
    ask(team.compile(), "A train and a room in Faro.")


def supervisor_built_by_hand():
    model = says("rail", "hotels", "rail", END)

    def supervisor(state):
        return Command(goto=model.invoke(state["messages"]).content)

    def worker(*lines):
        own = says(*lines)
        return lambda state: Command(goto="supervisor", update={"messages": [own.invoke(state["messages"])]})

    graph = StateGraph(MessagesState).add_node(supervisor).add_edge(START, "supervisor")
    graph.add_node("rail", worker("Out at 09:10.", "Back at 18:40.")).add_node("hotels", worker("The Astoria."))
    ask(graph.compile(), "A return and a room in Faro.")
