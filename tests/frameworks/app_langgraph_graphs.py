"""The travel agency's graphs of plain nodes: routers, diamonds, parallel chains and subgraphs."""

from itertools import pairwise
from typing import TypedDict

from app_langgraph import chat, says
from langgraph.graph import END, START, StateGraph
from scripted import openai_url_for

ANSWERS = {
    "plan": "Three nights in Faro, arriving on Friday.",
    "flights": "TP1907 leaves Lisbon at 09:45.",
    "hotels": "The Astoria has a double room.",
    "seats": "Seat 14A is by the window.",
    "reviews": "Guests praise the breakfast.",
    "offer": "The whole trip comes to 640 euros.",
    "invoice": "Invoice 2291 is due in a week.",
}
Trip = TypedDict("Trip", dict.fromkeys(["request", *(f"{name}_notes" for name in ANSWERS)], str), total=False)
REQUEST = {"request": "A weekend in Faro.", "plan_notes": ""}


def desk(name, *reads):
    """A node whose prompt holds the notes of the nodes in `reads`, or else the request."""
    model = chat(openai_url_for(lambda request: ANSWERS[name]))

    def node(state):
        prompt = "\n".join(state.get(f"{each}_notes", "") for each in reads) or state["request"]
        return {f"{name}_notes": model.invoke([("system", f"You are the {name} desk."), ("user", prompt)]).content}

    return node


def build(*paths, reading=True, options=None, **nodes):
    """Each path is names joined by plain edges. A node reads those before it, unless it is given in `nodes`."""
    paths = [[START if name == "START" else name for name in path.split()] for path in paths]
    edges = [edge for path in paths for edge in pairwise(path)]
    graph = StateGraph(Trip)
    for name in dict.fromkeys(name for path in paths for name in path if name != START):
        reads = [source for source, target in edges if target == name and source != START and reading]
        graph.add_node(name, nodes.get(name) or desk(name, *reads), **(options or {}).get(name, {}))
    for edge in edges:
        graph.add_edge(*edge)
    return graph


def thread(name):
    return {"configurable": {"thread_id": name}}


def pipeline():
    build("START plan flights offer").compile().invoke(REQUEST)


def router_with_a_lambda_and_a_path_map():
    graph = build("START plan", "flights offer", "hotels offer")
    graph.add_conditional_edges("plan", lambda state: "stay", {"travel": "flights", "stay": "hotels"})
    graph.compile().invoke(REQUEST)


def named_routers_with_path_maps():
    """One key is the name of a node that it does not lead to."""

    def needs_a_flight(state):
        return "Faro" in state["plan_notes"]

    def what_next(state):
        return "hotels"

    graph = build("START plan", "flights", "hotels", "offer")
    graph.add_conditional_edges("plan", needs_a_flight, {True: "flights", False: "hotels"})
    graph.add_conditional_edges("flights", what_next, {"hotels": "offer", "done": END})
    graph.compile().invoke(REQUEST)


def router_that_returns_a_list():
    graph = build("START plan", "flights offer", "hotels offer", "reviews offer")
    graph.add_conditional_edges("plan", lambda state: ["flights", "hotels"]).compile().invoke(REQUEST)


def router_that_returns_a_list_of_keys():
    graph = build("START plan", "flights offer", "hotels offer", "reviews offer")
    graph.add_conditional_edges("plan", lambda state: ["a", "b"], {"a": "flights", "b": "hotels", "c": "reviews"})
    graph.compile().invoke(REQUEST)


def router_that_asks_a_model():
    model = says("hotels")
    graph = build("START plan", "flights", "hotels")
    graph.add_conditional_edges("plan", lambda state: model.invoke(state["plan_notes"]).content, ["flights", "hotels"])
    graph.compile().invoke(REQUEST)


def router_to_an_unknown_node():
    build("START plan", "flights").add_conditional_edges("plan", lambda state: "cruises").compile().invoke(REQUEST)


def router_that_raises():
    graph = build("START plan", "flights").add_conditional_edges("plan", lambda state: state["budget"], ["flights"])
    graph.compile().invoke(REQUEST)


def conditional_entry_point():
    graph = build("flights offer", "hotels offer")
    graph.add_conditional_edges(START, lambda state: "stay", {"travel": "flights", "stay": "hotels"})
    graph.compile().invoke(REQUEST)


def diamond():
    build("START plan flights offer", "plan hotels offer").compile().invoke(REQUEST)


def diamond_with_a_list_join():
    graph = build("START plan flights", "plan hotels", "offer", offer=desk("offer", "flights", "hotels"))
    graph.add_edge(["flights", "hotels"], "offer").compile().invoke(REQUEST)


def unequal_diamond():
    """With separate edges the last node runs once for each branch."""
    build("START plan flights seats offer", "plan hotels offer").compile().invoke(REQUEST)


def unequal_diamond_with_a_list_join():
    graph = build("START plan flights seats", "plan hotels", "offer", offer=desk("offer", "seats", "hotels"))
    graph.add_edge(["seats", "hotels"], "offer").compile().invoke(REQUEST)


def unequal_diamond_deferred():
    graph = build("START plan flights seats offer", "plan hotels offer", options={"offer": {"defer": True}})
    graph.compile().invoke(REQUEST)


def diamond_whose_join_fails():
    def offer(state):
        return {"offer_notes": says(503).invoke(state["flights_notes"] + state["hotels_notes"]).content}

    build("START plan flights offer", "plan hotels offer", offer=offer).compile().invoke(REQUEST)


def parallel_chains():
    build("START plan flights seats", "plan hotels reviews").compile().invoke(REQUEST)


def parallel_chains_from_the_start():
    build("START flights seats", "START hotels reviews").compile().invoke(REQUEST)


def parallel_chains_that_read_nothing():
    build("START plan flights seats", "plan hotels reviews", reading=False).compile().invoke(REQUEST)


def subgraph_as_a_node():
    travel = build("START flights seats").compile()
    build("START plan travel offer", travel=travel, offer=desk("offer", "seats")).compile().invoke(REQUEST)


def subgraph_inside_a_node():
    inner = build("START flights seats").compile(name="air")

    def travel(state):
        return {"seats_notes": inner.invoke({"request": state["plan_notes"]})["seats_notes"]}

    build("START plan travel offer", travel=travel, offer=desk("offer", "seats")).compile().invoke(REQUEST)


def subgraph_that_fails():
    travel = build("START flights seats", seats=lambda state: state["aircraft"]).compile()
    build("START plan travel offer", travel=travel).compile().invoke(REQUEST)


def nodes_with_no_model():
    nodes = {
        "tidy": lambda state: {"request": state["request"].rstrip(".")},
        "audit": lambda state: None,
        "invoice": lambda state: {"invoice_notes": ANSWERS["invoice"]},
    }
    build("START tidy plan audit invoice", **nodes).compile().invoke(REQUEST)


def graph_with_no_model():
    nodes = {name: lambda state, name=name: {f"{name}_notes": ANSWERS[name]} for name in ("offer", "invoice")}
    build("START offer invoice", **nodes).compile().invoke(REQUEST)
