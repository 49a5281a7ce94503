"""A LangGraph node interrupts, and a person approves or edits what it proposes."""

import uuid
from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from openinference.instrumentation.langchain import LangChainInstrumentor
from spans import to_transom

from transom_client.langgraph import Approvals


class State(TypedDict):
    amount: int


def clerk(state: State) -> State:
    approved = interrupt({"question": "Refund order 88213?", "amount": state["amount"]})
    return {"amount": approved["amount"]}


LangChainInstrumentor().instrument(tracer_provider=to_transom())
graph = StateGraph(State).add_node(clerk).add_edge(START, "clerk").compile(InMemorySaver(), name="refunds")

result = Approvals().invoke(graph, {"amount": 900}, {"configurable": {"thread_id": str(uuid.uuid4())}})
print(f"Refunded {result['amount']} EUR.")
