"""A repair shop on Strands: swarms, graphs, and agents as tools."""

from scripted import MODEL, openai_url
from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.multiagent import GraphBuilder, Swarm

REQUIREMENTS = "requirements-openai2.txt"
SETTINGS = {
    "": {},
    "latest": {"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"},
    "attributes": {"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental,gen_ai_span_attributes_only"},
}


def instrument(setting):
    """Strands uses the global tracer provider unasked."""


def agent(name, *script, **options):
    model = OpenAIModel(model_id=MODEL, client_args={"api_key": "none", "base_url": openai_url(*script)})
    return Agent(model, name=name, system_prompt="You work in a bicycle shop.", callback_handler=None, **options)


def hand_to(name, message):
    """Two lines of a script, since the model is called once more after the tool."""
    return [("handoff_to_agent", {"agent_name": name, "message": message, "context": {"ticket": 7}})], "Handed over."


def graph(nodes, *edges):
    builder = GraphBuilder()
    for node_id, node in nodes.items():
        builder.add_node(node, node_id)
    for edge in edges:
        builder.add_edge(*edge)
    builder.set_entry_point(next(iter(nodes)))
    return builder.set_max_node_executions(10).build()


def by_name(*agents):
    return {each.name: each for each in agents}


def swarm_comes_back():
    desk = agent("desk", *hand_to("mechanic", "The chain skips."), "Ready on Friday.")
    script = *hand_to("stores", "Have we a chain?"), *hand_to("desk", "The chain is fitted.")
    stores = agent("stores", *hand_to("mechanic", "One is on the shelf."))
    Swarm([desk, agent("mechanic", *script), stores])("My chain skips.")


def swarm_at_max_handoffs():
    desk = agent("desk", *hand_to("mechanic", "This is yours.") * 3)
    mechanic = agent("mechanic", *hand_to("desk", "No, yours.") * 3)
    Swarm([desk, mechanic], max_handoffs=6)("My bell is stuck.")


def swarm_corrects_its_target():
    desk = agent("desk", hand_to("welder", "The frame is cracked.")[0], *hand_to("mechanic", "The frame is cracked."))
    Swarm([desk, agent("mechanic", "It needs a new frame.")])("My frame creaks.")


def graph_with_unequal_branches():
    """An edge fires its target alone, unless a condition makes it wait for the other branch."""

    def both_done(state):
        return {"painter", "stores"} <= state.results.keys()

    nodes = by_name(
        agent("desk", "Chain and paint."),
        agent("painter", "Painted red."),
        agent("mechanic", "It needs a chain."),
        agent("stores", "A chain costs 20."),
        agent("cashier", "That is 80 in all."),
    )
    edges = ("desk", "painter"), ("desk", "mechanic"), ("mechanic", "stores")
    graph(nodes, *edges, ("painter", "cashier", both_done), ("stores", "cashier", both_done))("Overhaul my bicycle.")


def graph_with_a_cycle():
    def passed(state):
        return "Passed" in str(state.results.get("tester"))

    nodes = by_name(
        agent("desk", "The brakes are weak."),
        agent("mechanic", "Cable tightened.", "Pads replaced."),
        agent("tester", "Still weak.", "Passed."),
        agent("cashier", "That is 30."),
    )
    back = "tester", "mechanic", lambda state: not passed(state)
    graph(nodes, ("desk", "mechanic"), ("mechanic", "tester"), back, ("tester", "cashier", passed))("Fix my brakes.")


def graph_with_other_node_ids():
    nodes = {
        "intake": agent("desk", "Chain and paint."),
        "repair": agent("mechanic", "Chain fitted."),
        "paint": agent("painter", "Painted red."),
        "bill": agent("cashier", "That is 80."),
    }
    graph(nodes, ("intake", "repair"), ("intake", "paint"), ("repair", "bill"), ("paint", "bill"))("Overhaul it.")


def swarm_in_a_graph():
    workshop = Swarm([agent("mechanic", *hand_to("painter", "Paint it.")), agent("painter", "Painted red.")])
    nodes = {"desk": agent("desk", "An overhaul."), "workshop": workshop, "cashier": agent("cashier", "That is 80.")}
    graph(nodes, ("desk", "workshop"), ("workshop", "cashier"))("Overhaul my bicycle.")


def agents_as_tools():
    stores = agent("stores", "A chain costs 20.")

    @tool
    def check_stock(part: str) -> str:
        """Ask the stores for a part."""
        return str(stores(f"Have we a {part}?"))

    mechanic = agent("mechanic", [("check_stock", {"part": "chain"})], "50 with the chain.", tools=[check_stock])
    tools = [mechanic.as_tool(), agent("painter", "30 for red.").as_tool()]
    calls = [("mechanic", {"input": "Quote for a chain."}), ("painter", {"input": "Quote for paint."})]
    agent("desk", calls, "That is 80.", tools=tools)("What does an overhaul cost?")


def tool_agent_fails():
    painter = agent("painter", 400)

    @tool
    def quote_paint(colour: str) -> str:
        """Ask the painter for a price."""
        return str(painter(f"Quote for {colour}."))

    agent("desk", [("quote_paint", {"colour": "red"})], "I have no price.", tools=[quote_paint])("What does red cost?")


def several_turns():
    """Strands reports an agent's usage since it was made, not since the turn began."""

    @tool
    def find_ticket(number: int) -> str:
        """Look up a repair."""
        raise LookupError(f"There is no ticket {number}.")

    mechanic = agent("mechanic", "On Friday.")
    script = "Hello.", [("find_ticket", {"number": 9})], "Which ticket?", [("mechanic", {"input": "When is 7 done?"})]
    tools = [find_ticket, mechanic.as_tool()]
    desk = agent("desk", *script, "On Friday.", tools=tools, trace_attributes={"session.id": "customer-7"})
    for request in ("Good morning.", "Is ticket 9 ready?", "Sorry, ticket 7."):
        desk(request)
