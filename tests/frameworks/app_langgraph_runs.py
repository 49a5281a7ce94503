"""The travel agency's ways to run a graph: kinds of state, turns, retries, pauses, loops and streams."""

from dataclasses import dataclass
from typing import TypedDict

from app_langgraph import ask, says
from app_langgraph_graphs import ANSWERS, REQUEST, build, desk, thread
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt
from opentelemetry import trace
from pydantic import BaseModel


def with_typed_state(schema):
    model = says(ANSWERS["plan"], ANSWERS["offer"])
    nodes = [
        ("planner", lambda state: {"plan": model.invoke(state.request).content, "nights": 3}),
        ("seller", lambda state: {"offer": model.invoke(state.plan).content}),
    ]
    StateGraph(schema).add_sequence(nodes).add_edge(START, "planner").compile().invoke(schema(request="Faro, please."))


def pydantic_state():
    class Booking(BaseModel):
        request: str
        plan: str = ""
        nights: int = 0
        offer: str = ""

    with_typed_state(Booking)


def dataclass_state():
    @dataclass
    class Booking:
        request: str
        plan: str = ""
        nights: int = 0
        offer: str = ""

    with_typed_state(Booking)


def state_of_one_string():
    class Text(TypedDict):
        text: str

    model = says(ANSWERS["plan"], ANSWERS["offer"])
    nodes = [(name, lambda state: {"text": model.invoke(state["text"]).content}) for name in ("plan", "offer")]
    StateGraph(Text).add_sequence(nodes).add_edge(START, "plan").compile().invoke({"text": "A weekend in Faro."})


def conversation(*lines):
    model = says(*lines)
    nodes = [(name, lambda state: {"messages": [model.invoke(state["messages"])]}) for name in ("plan", "offer")]
    return StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "plan")


def messages_state():
    ask(conversation(ANSWERS["plan"], ANSWERS["offer"]).compile(), "A weekend in Faro.")


def three_turns_on_one_thread():
    graph = conversation("Faro.", "640 euros.", "Porto.", "580 euros.", "Braga.", "410 euros.").compile(InMemorySaver())
    for text in ("A weekend away.", "Somewhere north?", "Anything cheaper?"):
        ask(graph, text, "trip-6")


def with_retries(*lines):
    model = says(*lines)
    policy = RetryPolicy(max_attempts=3, initial_interval=0.01, jitter=False, retry_on=Exception)

    def flights(state):
        return {"flights_notes": "TP{:d} has room.".format(int(model.invoke(state["plan_notes"]).content))}

    graph = build("START plan flights offer", flights=flights, options={"flights": {"retry_policy": policy}})
    graph.compile().invoke(REQUEST)


def retry_that_mends():
    with_retries(503, "Which day?", "1907")


def retry_that_gives_up():
    with_retries(503, "Which day?", 503)


def asking_first():
    def approval(state):
        return {"request": f"{state['request']} {interrupt({'question': 'Book it?', 'offer': state['offer_notes']})}"}

    graph = build("START offer approval invoice", approval=approval, invoice=desk("invoice", "offer"))
    return graph.compile(InMemorySaver())


def interrupt_and_resume():
    graph = asking_first()
    graph.invoke(REQUEST, thread("trip-7"))
    graph.invoke(Command(resume="Approved."), thread("trip-7"))


def interrupt_that_nobody_answers():
    asking_first().invoke(REQUEST, thread("trip-8"))


def interrupt_before():
    graph = build("START plan offer invoice").compile(InMemorySaver(), interrupt_before=["invoice"])
    graph.invoke(REQUEST, thread("trip-9"))
    graph.invoke(None, thread("trip-9"))


def haggling(offers, verdicts):
    seller, buyer = says(*offers), says(*verdicts)
    graph = build(
        "START offer reviews",
        offer=lambda state: {"offer_notes": seller.invoke(state.get("reviews_notes", state["request"])).content},
        reviews=lambda state: {"reviews_notes": buyer.invoke(state["offer_notes"]).content},
    )
    graph.add_conditional_edges("reviews", lambda state: state["reviews_notes"] == "Good.", {True: END, False: "offer"})
    graph.compile().invoke(REQUEST, {"recursion_limit": 10})


def loop_that_ends():
    haggling(["640 euros.", "600 euros.", "560 euros."], ["Too dear.", "Too dear.", "Good."])


def loop_with_unchanged_state():
    haggling(["640 euros."] * 5, ["Too dear."] * 5)


def loop_with_changing_state():
    haggling([f"{640 - lap} euros." for lap in range(5)], ["Too dear."] * 5)


def node_that_loops_on_itself():
    model = says("Draft one.", "Draft two.", "Final.")
    graph = build("START plan", "offer", plan=lambda state: {"plan_notes": model.invoke(str(state)).content})
    graph.add_conditional_edges("plan", lambda state: "offer" if state["plan_notes"] == "Final." else "plan")
    graph.compile().invoke(REQUEST)


async def async_diamond():
    def waiting(name, *reads):
        async def node(state, config):
            prompt = "\n".join(state[each] for each in reads)
            return {f"{name}_notes": (await says(ANSWERS[name]).ainvoke(prompt, config)).content}

        return node

    nodes = {name: waiting(name, "plan_notes") for name in ("flights", "hotels")}
    nodes |= {"plan": waiting("plan", "request"), "offer": waiting("offer", "flights_notes", "hotels_notes")}
    await build("START plan flights offer", "plan hotels offer", **nodes).compile().ainvoke(REQUEST)


def streamed_updates():
    list(build("START plan flights offer").compile().stream(REQUEST, stream_mode="updates"))


async def streamed_messages():
    async for _ in build("START plan flights offer").compile().astream(REQUEST, stream_mode="messages"):
        pass


def two_graphs_in_one_request():
    with trace.get_tracer("agency").start_as_current_span("POST /trips"):
        found = build("START plan flights").compile(name="search").invoke(REQUEST)
        build("START offer invoice").compile(name="sale").invoke({"request": found["flights_notes"]})


def functional_api():
    @task
    def flights(plan):
        return says(ANSWERS["flights"]).invoke(plan).content

    @task
    def hotels(plan):
        return says(ANSWERS["hotels"]).invoke(plan).content

    @task
    def offer(notes):
        return says(ANSWERS["offer"]).invoke("\n".join(notes)).content

    @entrypoint(checkpointer=InMemorySaver())
    def trip(request):
        searches = [flights(request), hotels(request)]
        return offer([each.result() for each in searches]).result()

    trip.invoke("A weekend in Faro.", thread("trip-10"))
