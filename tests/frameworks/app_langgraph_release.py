"""An order desk whose state grows along its graph and around a loop. Release 1.5.0 sends a number as text."""

import contextlib
import operator
import os
import random
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph


class Desk(TypedDict, total=False):
    request: str
    order: dict
    coupon: str
    price: float
    draft: str
    feedback: Annotated[list[str], operator.add]
    approved: bool


def desk(dice):
    def read_order(state):
        total = dice.choice([0, 12, 80.5])
        lines = [{"sku": f"sku-{dice.randrange(999)}"} for _ in range(dice.randint(1, 4))]
        order = {"total": str(total) if os.environ["APP_RELEASE"] == "1.5.0" else total, "lines": lines}
        return {"order": order} | ({"coupon": "SPRING"} if dice.random() < 0.4 else {})

    graph = StateGraph(Desk)
    graph.add_node("read_order", read_order)
    graph.add_node("price", lambda state: {"price": state["order"]["total"] * 1.2})
    graph.add_node("write", lambda state: {"draft": f"You owe {state['price']}."})
    graph.add_node("review", lambda state: {"approved": True} if dice.random() < 0.75 else {"feedback": ["Kinder"]})
    graph.add_edge(START, "read_order")
    graph.add_edge("read_order", "price")
    graph.add_edge("price", "write")
    graph.add_edge("write", "review")
    graph.add_conditional_edges(
        "review", lambda state: END if state.get("approved") or state["feedback"][1:] else "write"
    )
    return graph.compile(name="order_desk")


def take_orders(count):
    """Returns how many went through."""
    graph, done = desk(random.Random(1)), 0
    for number in range(count):
        with contextlib.suppress(TypeError):
            graph.invoke({"request": f"Order {number}"})
            done += 1
    return done
