"""A refund desk of four LangGraph agents, with no tracing code. docs/tutorial.md runs it under `transom-watch`."""

import argparse
import json
import random
import uuid
from typing import Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from scripted_model import ScriptedModel

from transom_client.langgraph import Approvals

READER_PROMPT = "Find the order and the amount in the customer's message. Answer in JSON."
WRITER_PROMPT = "Tell the customer what became of their refund, in one friendly sentence."
REFUND_DAYS = 30
APPROVAL_ABOVE = 500


class State(TypedDict, total=False):
    message: str
    refund: dict[str, Any]
    allowed: bool
    paid: bool
    reply: str


@tool
def look_up_order(order: int) -> dict[str, int]:
    """What an order cost, and when it was delivered."""
    return {"total": 1000, "days_since_delivery": order * 7 % 36}


@tool
def pay_back(order: int, amount: int) -> str:
    """Refund an amount in EUR, and return the id of the payment."""
    return f"re_{order}"


def refund_desk(model: ScriptedModel, addition: str = "") -> Any:
    def ask(prompt: str, text: str) -> str:
        return model.invoke([("system", prompt), ("user", text)]).text

    def reader(state: State) -> State:
        return {"refund": json.loads(ask(f"{READER_PROMPT} {addition}".strip(), state["message"]))}

    def checker(state: State) -> State:
        order = look_up_order.invoke({"order": state["refund"]["order"]})
        return {"allowed": state["refund"]["amount"] <= order["total"] and order["days_since_delivery"] <= REFUND_DAYS}

    def cashier(state: State) -> State:
        refund = state["refund"]
        if refund["amount"] > APPROVAL_ABOVE:
            question = f"Refund {refund['amount']} EUR for order {refund['order']}?"
            if not interrupt({"question": question, **refund}, response_schema=bool):
                return {"paid": False}
        pay_back.invoke(refund)
        return {"paid": True}

    def writer(state: State) -> State:
        return {"reply": ask(WRITER_PROMPT, json.dumps({**state["refund"], "paid": state.get("paid", False)}))}

    graph = StateGraph(State).add_node(reader).add_node(checker).add_node(cashier).add_node(writer)
    graph.add_edge(START, "reader").add_edge("reader", "checker").add_edge("cashier", "writer")
    graph.add_conditional_edges("checker", lambda state: "cashier" if state["allowed"] else "writer")
    return graph.compile(InMemorySaver(), name="refund_desk")


def customer(number: int, amount: int | None = None) -> State:
    dice = random.Random(number)
    fault = dice.choice(["arrived broken", "is the wrong size", "came with a part missing", "is not what I chose"])
    return {"message": f"Order {4104 + number} {fault}. Please refund {amount or dice.randrange(15, 200, 5)} EUR."}


def new_thread() -> RunnableConfig:
    return {"configurable": {"thread_id": f"ticket-{uuid.uuid4().hex[:8]}"}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=1, help="how many write in")
    parser.add_argument("--slow", action="store_true", help="each call to the model takes about five seconds")
    parser.add_argument("--amount", type=int, help=f"what each asks for; above {APPROVAL_ABOVE}, a person decides")
    parser.add_argument("--add-to-prompt", default="", metavar="SENTENCE", help="changes the reader's prompt")
    options = parser.parse_args()

    desk = refund_desk(ScriptedModel(seconds=5 if options.slow else 0), options.add_to_prompt)
    approvals = Approvals()
    for number in range(options.customers):
        request = customer(number, options.amount)
        print(f"> {request['message']}", flush=True)
        try:
            print(approvals.invoke(desk, request, new_thread())["reply"], flush=True)
        except TypeError as error:
            print(f"The desk failed. TypeError: {error}", flush=True)


if __name__ == "__main__":
    main()
