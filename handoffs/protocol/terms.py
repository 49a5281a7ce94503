"""A packet's terms, from its `packet.created` and its contracts, and the verifier that holds it to them."""

from collections.abc import Iterable
from typing import Any

import msgspec

from handoffs.protocol.checks import Checks
from handoffs.protocol.contracts import Contract
from handoffs.protocol.events import Event
from handoffs.protocol.json_schema import UnusableSchema
from handoffs.protocol.json_values import Json, brief, clean, fingerprint
from handoffs.protocol.packets import GateResult, Loop, Terms, Verdict

BASES = ("stated", "data", "order")
_OBJECTIVE_LENGTH = 300
_LIMITING = frozenset(
    ("outputSchema", "evidenceRequired", "timeoutMs", "tools", "delegableTools", "budget", "references")
) | {"idempotencyKey", "owns"}
"""The fields that `_read_limits` reads."""


def ruling_of(created: Event) -> GateResult:
    return msgspec.convert(created.stamps["gate"], GateResult)


def key_claim(details: Json) -> str | None:
    return fingerprint(["key", details["idempotencyKey"]]) if details.get("idempotencyKey") else None


def resource_claims(details: Json) -> dict[str, str]:
    return {fingerprint(["owns", resource]): brief(resource, 120) for resource in details.get("owns", ())}


def shortest(timeouts: Iterable[float | None], default: float) -> float:
    """The shortest deadline binds. Zero, which means none, loses to any other."""
    stated = [each for each in timeouts if each is not None]
    return min(filter(None, stated), default=0) if stated else default


def tool_names(tools: list[str] | None) -> list[str] | None:
    return None if tools is None else [clean(tool) for tool in tools]


def versions(references: list[Json]) -> dict[str, str]:
    return {clean(each["uri"]): clean(each["version"]) for each in references if "version" in each}


def read_terms(created: Event, ruling: GateResult, contracts: list[Contract]) -> Terms:
    details = created.details
    objective = details.get("objective", "").strip()
    terms = Terms(created.seq, created.at, created.received, details["source"], details["target"], ruling)
    terms.objective = brief(objective, _OBJECTIVE_LENGTH)
    terms.objective_key = fingerprint(objective) if len(objective) > _OBJECTIVE_LENGTH else None
    terms.task_id, terms.parent_id = created.task_id, details.get("parentPacketId")
    terms.consumes, terms.reviews = details.get("consumes", []), details.get("reviews", [])
    terms.says_done = not (is_empty(details.get("expectedOutput")) and is_empty(details.get("acceptanceCriteria")))
    terms.constrained, terms.inferred = bool(details.get("constraints")), created.inferred
    if meta := details.get("meta"):
        terms.retry_of, terms.ack_required = meta.get("retryOf"), meta.get("ackRequired", False)
        terms.tags = [brief(tag, 100) for tag in meta.get("tags", ())]
    if terms.inferred and details.get("basis") in BASES:
        terms.basis, terms.possible_sources = details["basis"], details.get("possibleSources", [])
        terms.joins, terms.payload_recorded = details.get("joins"), is_recorded(details, "payload")
        terms.loop = msgspec.convert(details["loop"], Loop | None) if "loop" in details else None
    if contracts or not _LIMITING.isdisjoint(details):
        _read_limits(terms, details, contracts)
    return terms


def _read_limits(terms: Terms, details: Json, contracts: list[Contract]) -> None:
    bodies = [details, *(contract.body for contract in contracts)]
    has_schema = any("outputSchema" in body for body in bodies)
    terms.says_done |= has_schema
    terms.verified = has_schema or any(body.get("evidenceRequired") for body in bodies)
    terms.timeout_ms = shortest([body.get("timeoutMs") for body in bodies], 0)
    terms.tools, terms.delegable_tools = tool_names(details.get("tools")), tool_names(details.get("delegableTools"))
    terms.contract_tools = {each.ref: [*map(clean, each.body["tools"])] for each in contracts if "tools" in each.body}
    terms.budget = amounts(details.get("budget", {}), "tokens", "cost", "toolCalls")
    terms.references = versions(details.get("references", []))
    terms.key, terms.owns = key_claim(details), resource_claims(details)


def is_recorded(details: Json, field: str) -> bool:
    """False if an inferred event's spans hold none of this field, or only a part. Nothing may then judge it."""
    return field not in details.get("notRecorded", ())


def amounts(fields: Json, *names: str) -> dict[str, float]:
    return {name: fields[name] for name in names if name in fields}


def is_empty(value: Any) -> bool:
    return value is None or (
        isinstance(value, str | list | dict) and not (value.strip() if isinstance(value, str) else value)
    )


def verify(created: Json, contracts: list[Contract], result: Json, checks: Checks) -> Verdict:
    """Transom's own verdict on a completed packet."""
    doubt = None
    for ref, body in [*((each.ref, each.body) for each in contracts), (None, created)]:
        asker = f"contract {ref}" if ref else "the packet's terms"
        if "outputSchema" in body:
            try:
                if found := checks.mismatch(body["outputSchema"], result.get("output"), "output"):
                    return Verdict("FAIL", "transom", f"{found.message} ({asker})", path=found.path, contract=ref)
            except UnusableSchema as error:
                doubt = doubt or Verdict("INCONCLUSIVE", "transom", f"The output could not be checked against {error}")
        if body.get("evidenceRequired") and is_empty(result.get("evidence")):
            notes = f"Evidence is required ({asker}), and the result has none"
            doubt = doubt or Verdict("INCONCLUSIVE", "transom", notes, path="evidence", contract=ref)
    return doubt or Verdict("PASS", "transom")
