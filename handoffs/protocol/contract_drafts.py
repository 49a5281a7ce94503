"""The contract that past packets suggest, and what one would have done to them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from genson import SchemaBuilder

from handoffs.protocol.checks import Checks
from handoffs.protocol.contracts import Contract
from handoffs.protocol.findings import tools_outside
from handoffs.protocol.gate import action_for, breaches
from handoffs.protocol.json_values import Json
from handoffs.protocol.packets import Packet
from handoffs.protocol.terms import is_empty, verify
from handoffs.protocol.timestamps import MILLISECOND, format_duration

_REQUIRABLE = ("rationale", "constraints", "idempotencyKey", "checksum", "references", "acceptanceCriteria", "budget")

Effect = Literal["rejected", "held", "flagged"]


@dataclass(frozen=True)
class PastPacket:
    packet: Packet
    sent: Json
    """The details of its `packet.created`."""
    result: Json | None
    has_payload: bool = True
    has_output: bool = True
    """False where a trace did not record it. Nothing is then learnt from it, and nothing is checked."""


@dataclass(frozen=True)
class TrialResult:
    packet: Packet
    effect: Effect
    reasons: list[str]


class Draft:
    """Learns what the packets that it is shown have in common, keeping none of them."""

    def __init__(self) -> None:
        self.examples = 0
        self.not_recorded = 0
        """How many of them lack their payload."""
        self._schemas: dict[str, Any] = {}
        self._always = list(_REQUIRABLE)
        self._tools: set[str] = set()
        self._evidence: set[bool] = set()

    def learn(self, past: PastPacket) -> None:
        self.examples += 1
        self._always = [field for field in self._always if not is_empty(past.sent.get(field))]
        self._tools.update(past.packet.tools_used, past.sent.get("tools", ()), past.sent.get("delegableTools", ()))
        self.not_recorded += not past.has_payload
        if past.has_payload:
            self._add("payloadSchema", past.sent.get("payload"))
        if past.has_output and past.result and past.packet.state.status == "completed":
            self._add("outputSchema", past.result.get("output"))
            self._evidence.add(not is_empty(past.result.get("evidence")))

    def body(self) -> Json:
        schemas = {name: builder.to_schema() for name, builder in self._schemas.items()}
        proposed = {
            "require": self._always if self.examples else None,
            "tools": sorted(self._tools),
            "evidenceRequired": self._evidence == {True},
            **{name: _widened(schema) for name, schema in schemas.items() if schema != {"type": "null"}},
        }
        return {name: value for name, value in proposed.items() if value}

    def _add(self, name: str, value: Any) -> None:
        self._schemas.setdefault(name, SchemaBuilder(schema_uri=None)).add_object(value)


def _widened(schema: Any) -> Any:
    """A few whole numbers do not show that a field is never a fraction, and a false alarm is as bad as a miss."""
    if isinstance(schema, list):
        return [_widened(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    wider = {key: _widened(value) for key, value in schema.items()}
    if wider.get("type") == "integer":
        wider["type"] = "number"
    elif isinstance(wider.get("type"), list):
        wider["type"] = ["number" if each == "integer" else each for each in wider["type"]]
    return wider


def try_contract(contract: Contract, past: PastPacket) -> TrialResult | None:
    terms = past.packet.terms
    found = list(
        breaches(contract, past.sent, terms.task_id if terms else None, bool(terms and terms.inferred), Checks())
    )
    if terms and contract.body.get("onViolation", "warn") != "warn":
        # The gate acts on a taken key or a wrong checksum too, though they breach no contract.
        found += [each for each in terms.ruling.violations if each.contract is None]
    violations = [each.message for each in found]
    action, later = action_for([contract], bool(violations)), list(_after_the_gate(contract, past))
    if action == "allow" or (terms and terms.inferred):
        return TrialResult(past.packet, "flagged", violations + later) if violations or later else None
    return TrialResult(
        past.packet, "rejected" if action == "deny" else "held", violations + later or ["Approval is required."]
    )


def _after_the_gate(contract: Contract, past: PastPacket) -> Iterator[str]:
    packet, body, state = past.packet, contract.body, past.packet.state
    has_result = state.status == "completed" and past.has_output
    if has_result and (verdict := verify({}, [contract], past.result or {}, Checks())).verdict != "PASS":
        yield f"{verdict.notes}."
    if "tools" in body:
        yield from (f"{each}." for each in tools_outside(packet.tools_used, body["tools"], "the contract's tools"))
    # Time spent waiting for a person does not count, and only Transom's clock knew how much that was.
    for field, moment, deed in (
        ("ackTimeoutMs", state.acknowledged_at, "acknowledged"),
        ("timeoutMs", state.ended_at, "ended"),
    ):
        if body.get(field) and moment and not packet.waits and moment - packet.created_at > body[field] * MILLISECOND:
            yield f"It was {deed} after {format_duration(moment - packet.created_at)}, later than {field} allows."
