"""The demo's story: a support team of agents handles a refund, usually well."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from handoffs.protocol.json_values import Json

CONTRACTS: dict[str, Json] = {
    "policy-lookup": {
        "description": "A policy answer is a number of days, with the clause that says so.",
        "route": {"source": "lead", "target": "policy-scout"},
        "outputSchema": {"type": "object", "required": ["days"], "properties": {"days": {"type": "number"}}},
    },
    "refund-limit": {
        "description": "Refunds over 500 EUR wait for a person.",
        "route": {"source": "*", "target": "payments"},
        "onViolation": "escalate",
        "require": ["idempotencyKey"],
        "payloadSchema": {
            "type": "object",
            "required": ["order", "amount", "currency"],
            "properties": {
                "order": {"type": "integer"},
                "amount": {"type": "number", "exclusiveMinimum": 0, "maximum": 500},
                "currency": {"enum": ["EUR"]},
            },
        },
    },
}
_ROOMS = {
    "planner": "intake",
    "lead": "research",
    "writer": "writing",
    "critic": "review",
    "refunder": "payments",
    "notifier": "support",
}
_CONSTRAINTS = ["Use only EU customer data"]


class Beat(NamedTuple):
    pause: float
    """Seconds to wait before the event."""
    event: Json


class Story:
    def __init__(self, order: int, goes_wrong: bool) -> None:
        self.order, self.goes_wrong = order, goes_wrong
        self.flaky = not goes_wrong and order % 4 == 0
        """The fraud check fails once, and a retry repairs it."""
        self.run_id = f"refund-{order}"
        self.refund_id = self._id("refund")
        self.amount = 900 if goes_wrong else 20 * (1 + order % 19)
        self.age = 41 if goes_wrong else 3 + order % 20
        self._objectives: dict[str, str] = {}

    def opening(self) -> Iterator[Beat]:
        """Up to the refund, which the gate holds if it is large."""
        yield self._beat(0, "run.started", None, name=f"Refund request {self.order}", tags=["demo"])
        for agent, room in _ROOMS.items():
            yield self._beat(0, "agent.joined", agent, room=room)
        yield self._say(0.2, "planner", f"A customer wants {self.amount} EUR back for order {self.order}.")
        yield from self._research()
        yield self._hand_off(
            0.4,
            "refund",
            "lead",
            "refunder",
            f"Refund {self.amount} EUR for order {self.order}",
            "A refund id",
            consumes=[self._id("decide")],
            idempotencyKey=f"refund-{self.order}",
            tools=["issue_refund"],
            payload={"order": self.order, "amount": self.amount, "currency": "EUR"},
        )
        yield from self._reply()

    def ending(self, payload: Json | None) -> Iterator[Beat]:
        """`payload` is what may be paid, or None if the refund was turned down."""
        if payload is None:
            yield self._say(0.3, "lead", "The refund was turned down, so nothing was paid.")
        else:
            paid = f"{payload['amount']} {payload['currency']}"
            yield self._acknowledge(0.3, "refund", "refunder")
            yield self._beat(0.5, "tool.invoked", "refunder", "refund", toolName="issue_refund", toolInputSummary=paid)
            yield self._beat(0.8, "tool.returned", "refunder", "refund", toolName="issue_refund", toolStatus="ok")
            yield from self._complete(0.2, "refund", "refunder", f"Refunded {paid}", {"refundId": f"re_{self.order}"})
            yield self._say(0.1, "refunder", f"{paid} is on its way back to the card.")
        yield self._beat(0.5, "run.finished", "planner")

    def _research(self) -> Iterator[Beat]:
        order = {"order": self.order}
        yield self._hand_off(
            0.4,
            "decide",
            "planner",
            "lead",
            f"Decide whether order {self.order} can be refunded",
            "Yes or no, with the amount",
            payload=order,
            constraints=_CONSTRAINTS,
            delegableTools=["search_orders", "read_policy", "score_risk"],
            references=[{"uri": f"orders/{self.order}", "version": "3"}],
            rederive=["The delivery date"],
        )
        yield self._acknowledge(0.4, "decide", "lead")
        yield self._say(0.3, "lead", "Splitting this three ways: orders, policy and fraud.")
        scouts = {
            "orders": (f"Find order {self.order} and its delivery date", "search_orders"),
            "policy": ("Find the refund window for EU orders", "read_policy"),
            "fraud": ("Check the customer for signs of fraud", "score_risk"),
        }
        for name, (objective, tool) in scouts.items():
            yield self._hand_off(
                0.15,
                name,
                "lead",
                f"{name}-scout",
                objective,
                "The facts, with their source",
                parentPacketId=self._id("decide"),
                payload=order,
                constraints=_CONSTRAINTS,
                tools=[tool],
            )
        for name, (_, tool) in scouts.items():
            yield self._acknowledge(0.15, name, f"{name}-scout")
            yield self._beat(0.1, "tool.invoked", f"{name}-scout", name, toolName=tool, input=order)
        for name, (_, tool) in scouts.items():
            yield self._beat(0, "tool.returned", f"{name}-scout", name, toolName=tool, output=self._looked_up(name))
        yield from self._results()

    def _looked_up(self, scout: str) -> Json:
        clauses = [] if self.goes_wrong else ["4.2: An order may be refunded within 30 days of its delivery."]
        found: dict[str, Json] = {
            "orders": {"daysSinceDelivery": self.age, "country": "DE"},
            "policy": {"clauses": clauses},
            "fraud": {"chargebacks": 0, "country": "DE"},
        }
        return found[scout]

    def _results(self) -> Iterator[Beat]:
        record, clause = f"orders/{self.order}", "policies/refunds#4.2"
        yield self._say(0.6, "orders-scout", f"Order {self.order} was delivered {self.age} days ago.")
        yield from self._complete(
            0.1,
            "orders",
            "orders-scout",
            f"Delivered {self.age} days ago",
            {"daysSinceDelivery": self.age},
            evidence=[record],
            claims={"country": "DE"},
        )
        said, days = (
            ("The window is about a month, I believe.", "about a month")
            if self.goes_wrong
            else ("Clause 4.2 gives 30 days.", 30)
        )
        yield self._say(0.7, "policy-scout", said)
        yield from self._complete(
            0.1,
            "policy",
            "policy-scout",
            "Found the refund window",
            {"days": days},
            evidence=[] if self.goes_wrong else [clause],
        )
        yield self._hand_off(
            0.3,
            "notify",
            "planner",
            "notifier",
            "Tell the customer that we are on it",
            "The id of the e-mail",
            payload={"order": self.order},
            ackTimeoutMs=5000,
        )
        if not self.goes_wrong:
            yield self._acknowledge(0.3, "notify", "notifier")
            yield from self._complete(0.4, "notify", "notifier", "E-mail sent", {"messageId": f"m_{self.order}"})
        if self.flaky:
            yield self._beat(
                1.5,
                "packet.terminal",
                "fraud-scout",
                "fraud",
                finalStatus="failed",
                errorMessage="The risk service timed out",
            )
            yield self._hand_off(
                0.2,
                "fraud-again",
                "lead",
                "fraud-scout",
                "Check the customer for signs of fraud",
                "The facts, with their source",
                parentPacketId=self._id("decide"),
                payload={"order": self.order},
                constraints=_CONSTRAINTS,
                meta={"retryOf": self._id("fraud")},
            )
            yield self._acknowledge(0.2, "fraud-again", "fraud-scout")
        yield from self._complete(
            0.6,
            "fraud-again" if self.flaky else "fraud",
            "fraud-scout",
            "No signs of fraud",
            {"risk": 0.03},
            claims={"country": "DE"},
        )
        yield self._say(0.5, "lead", "All three are back. Going ahead with the refund.")
        yield from self._complete(
            0.2,
            "decide",
            "lead",
            "Merged 3 results",
            {"refund": True, "amount": self.amount},
            evidence=[record] if self.goes_wrong else [record, clause],
        )

    def _reply(self) -> Iterator[Beat]:
        yield self._hand_off(
            0.5,
            "draft",
            "lead",
            "writer",
            "Draft the reply to the customer",
            "A short e-mail",
            consumes=[self._id("decide")],
            payload={"order": self.order},
        )
        yield self._acknowledge(0.4, "draft", "writer")
        text = f"We are refunding order {self.order}. The money should reach you within five days."
        yield self._say(1.2, "writer", text)
        yield from self._complete(0.1, "draft", "writer", "Drafted the reply", {"text": text})
        sources = [] if self.goes_wrong else ["Refund policy, clause 4.2"]
        yield self._hand_off(
            0.3,
            "check",
            "writer",
            "critic",
            "Check the reply against policy",
            "Approved, or what to change",
            reviews=[self._id("draft")],
            payload={"text": text, "sources": sources},
        )
        if self.goes_wrong:
            yield self._beat(
                0.9, "packet.rejected", "critic", "check", reason="No sources are attached", needs=["the policy clause"]
            )
        else:
            yield self._acknowledge(0.3, "check", "critic")
            yield from self._complete(0.8, "check", "critic", "The reply follows the policy", {"approved": True})

    def _id(self, packet: str) -> str:
        return f"{self.order}-{packet}"

    def _beat(self, pause: float, kind: str, actor: str | None, packet: str | None = None, **details: Any) -> Beat:
        packet_id = self._id(packet) if packet else None
        return Beat(
            pause, {"event": kind, "runId": self.run_id, "packetId": packet_id, "actor": actor, "details": details}
        )

    def _say(self, pause: float, agent: str, text: str) -> Beat:
        return self._beat(pause, "message.posted", agent, text=text)

    def _hand_off(
        self, pause: float, packet: str, source: str, target: str, objective: str, done: str, **fields: Any
    ) -> Beat:
        self._objectives[packet] = objective
        return self._beat(
            pause, "packet.created", source, packet, target=target, objective=objective, expectedOutput=done, **fields
        )

    def _acknowledge(self, pause: float, packet: str, agent: str) -> Beat:
        return self._beat(pause, "packet.acknowledged", agent, packet)

    def _complete(
        self, pause: float, packet: str, agent: str, summary: str, output: Json, **more: Any
    ) -> Iterator[Beat]:
        prompt = [{"role": "system", "content": f"You are the {agent} of a support team. Answer in JSON."}]
        prompt += [{"role": "user", "content": self._objectives[packet]}]
        usage = {"inputTokens": len(str(prompt)) // 4, "outputTokens": len(str(output)) // 4}
        yield self._beat(
            pause, "model.called", agent, packet, model="gpt-4.1", input=prompt, output=output, usage=usage
        )
        result = {"finalStatus": "completed", "resultSummary": summary, "output": output}
        yield self._beat(0, "packet.terminal", agent, packet, **result, **more)
