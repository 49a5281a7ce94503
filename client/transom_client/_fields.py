"""The keyword arguments of packets, results and escalations, and their names on the wire."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

from pydantic.alias_generators import to_camel

from ._encoding import Json, schema_of

Choice = Literal["approve", "edit", "reject", "respond"]


class HasId(Protocol):
    @property
    def id(self) -> str: ...


Link = str | HasId
Texts = str | Sequence[str]
References = Mapping[str, str] | Sequence[Mapping[str, Any]]


class PacketFields(TypedDict, total=False):
    packet_id: str
    task_id: str
    parent_packet_id: Link
    idempotency_key: str
    contract: str
    retry_of: Link
    tags: Texts
    ack_required: bool
    meta: Mapping[str, Any]
    rationale: str
    scope: Mapping[str, Sequence[str]]
    constraints: Texts
    stop_conditions: Texts
    payload: Any
    inputs: Any
    evidence: Any
    consumes: Link | Sequence[Link]
    reviews: Link | Sequence[Link]
    checksum: str
    references: References
    rederive: Texts
    ack_timeout_ms: int
    tools: Texts
    delegable_tools: Texts
    owns: Texts
    budget: Mapping[str, float]
    timeout_ms: int
    expected_output: str
    acceptance_criteria: Texts
    output_schema: Any
    evidence_required: bool


class ResultFields(TypedDict, total=False):
    result_summary: str
    artifacts: Any
    evidence: Any
    unknowns: Texts
    confidence: float
    usage: Mapping[str, float]
    terminal_reason: str
    error_code: str
    needs: Texts
    violations: Any
    claims: Mapping[str, Any]
    resolved: Texts
    discarded: Link | Sequence[Link]


class AcceptOptions(TypedDict, total=False):
    claim_id: str
    references: References
    timeout: float | None


class EscalateOptions(TypedDict, total=False):
    proposal: Any
    proposal_schema: Any
    allow: Sequence[Choice]
    expires_in_ms: int | None
    key: str
    timeout: float | None


def _id(link: Any) -> Any:
    return getattr(link, "id", link)


def listed(value: Any) -> list[Any]:
    """One text or packet counts as a list of one, not as its characters."""
    return [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)


def _ids(links: Any) -> list[Any]:
    return [_id(link) for link in listed(links)]


def references(given: References) -> Any:
    return [{"uri": uri, "version": version} for uri, version in given.items()] if isinstance(given, Mapping) else given


_CONVERSIONS = {
    **dict.fromkeys(("parent_packet_id", "retry_of"), _id),
    **dict.fromkeys(("consumes", "reviews", "discarded"), _ids),
    **dict.fromkeys(("tags", "constraints", "stop_conditions", "rederive", "acceptance_criteria"), listed),
    **dict.fromkeys(("tools", "delegable_tools", "owns", "unknowns", "needs", "resolved"), listed),
    "references": references,
    "output_schema": schema_of,
}
_PACKET = {name: to_camel(name) for name in PacketFields.__annotations__}
_RESULT = {name: to_camel(name) for name in ResultFields.__annotations__}
_META = ("retryOf", "tags", "ackRequired")


def check_names(given: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    """A misspelt `idempotency_key` must not pass for no key."""
    for name in given:
        if name not in known:
            raise TypeError(f"unexpected keyword argument {name!r}; expected one of {', '.join(known)}")


def _on_the_wire(given: Mapping[str, Any], names: Mapping[str, str]) -> Json:
    check_names(given, names)
    details = {}
    for name, value in given.items():
        if value is not None:
            details[names[name]] = _CONVERSIONS[name](value) if name in _CONVERSIONS else value
    return details


def packet_details(fields: PacketFields) -> Json:
    details = _on_the_wire(fields, _PACKET)
    for name in _META:
        if name in details:
            details["meta"] = {**details.get("meta", {}), name: details.pop(name)}
    return details


def result_details(fields: ResultFields) -> Json:
    return _on_the_wire(fields, _RESULT)
