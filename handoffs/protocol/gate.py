"""The gate: which contracts bind a packet that has just arrived, what it violates, and whether it may pass."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from handoffs.protocol.checks import Checks
from handoffs.protocol.contracts import Contract
from handoffs.protocol.events import OURS, Event
from handoffs.protocol.findings import beyond_parent, listed
from handoffs.protocol.json_values import Json, brief, clean, fingerprint
from handoffs.protocol.packets import Action, GateResult, Packet, Violation
from handoffs.protocol.project_state import ProjectState
from handoffs.protocol.terms import is_empty, is_recorded, key_claim, read_terms, resource_claims, shortest


@lru_cache(maxsize=256)
def plain(phrase: str) -> str:
    """A phrase without its capitals, its punctuation or a "please"."""
    return " ".join(word for word in re.findall(r"\w+", phrase.casefold()) if word != "please")


def rule_on(project_state: ProjectState, created: Event) -> GateResult:
    details = created.details
    assert created.packet_id is not None
    contracts = contracts_for(project_state, created, created.run_id)
    violations = own_violations(created, contracts)
    if "contract" in details and project_state.contract(clean(details["contract"])) is None:
        message = f"It names the contract {brief(details['contract'], 200)}, which does not exist."
        violations.insert(0, Violation("contract_breach", message, "contract"))

    objective = details.get("objective", "")
    timeouts = [details.get("ackTimeoutMs"), *[each.body.get("ackTimeoutMs") for each in contracts]]
    ruling = GateResult(
        contracts=[each.ref for each in contracts],
        violations=violations,
        duplicate_of=None,
        ack_timeout_ms=shortest(timeouts, project_state.policy.ack_timeout_ms),
        vague=len(objective) < 200 and plain(objective) in project_state.policy.vague_phrases,
    )
    parent = project_state.packet(details["parentPacketId"]) if "parentPacketId" in details else None
    if parent and parent.run_id != created.run_id:
        parent = None
    if parent and parent.terms and parent.terms.delegable_tools is not None:
        messages = beyond_parent(read_terms(created, ruling, []), parent.terms)
        violations += [Violation("authority_escalation", message, "tools") for message in messages]
    if "idempotencyKey" in details or "owns" in details:
        ruling.duplicate_of, taken = rivals(
            project_state, created.packet_id, key_claim(details), resource_claims(details), parent
        )
        violations += taken

    # What was inferred has already happened, so it can only be flagged.
    ruling.action = "allow" if created.inferred else action_for(contracts, bool(violations))
    if ruling.action == "hold":
        ruling.escalation_id = f"{OURS}gate-{fingerprint(created.packet_id)[:24]}"
    return ruling


def contracts_for(project_state: ProjectState, created: Event, run_id: str) -> list[Contract]:
    """The one that it names, and those of its route."""
    details = created.details
    named = project_state.contract(clean(details["contract"])) if "contract" in details else None
    contracts = {named.ref: named} if named else {}
    for agent in _receivers(project_state, created) if project_state.routed_contracts() else ():
        contracts.update((each.ref, each) for each in on_route(project_state, run_id, details["source"], agent))
    return list(contracts.values())


def own_violations(created: Event, contracts: list[Contract]) -> list[Violation]:
    """Those that do not depend on other packets."""
    details = created.details
    violations: list[Violation] = []
    for contract in contracts:
        violations += breaches(contract, details, created.task_id, created.inferred, created.checks)
    if "checksum" in details and details["checksum"].lower() != created.checks.checksum(details.get("payload")):
        violations.append(Violation("checksum_mismatch", "Its checksum is not that of its payload.", "checksum"))
    return violations


def action_for(contracts: list[Contract], violated: bool) -> Action:
    modes = {each.body.get("onViolation") for each in contracts} if violated else set()
    if "reject" in modes:
        return "deny"
    return "hold" if "escalate" in modes or any(each.body.get("requireApproval") for each in contracts) else "allow"


def on_route(project_state: ProjectState, run_id: str, source: str, target: str) -> list[Contract]:
    routed = project_state.routed_contracts()
    if not routed:
        return []
    sources, targets = _known_as(project_state, run_id, source), _known_as(project_state, run_id, target)
    return [contract for contract in routed if contract.covers(sources, targets)]


def breaches(
    contract: Contract, details: Json, task_id: str | None, inferred: bool, checks: Checks
) -> Iterator[Violation]:
    """What a packet's fields alone violate in one contract."""
    body, ref = contract.body, contract.ref
    packet = details | ({"taskId": task_id} if task_id else {})
    has_payload = not inferred or is_recorded(details, "payload")
    if (
        has_payload
        and "payloadSchema" in body
        and (found := checks.mismatch(body["payloadSchema"], packet.get("payload"), "payload"))
    ):
        yield Violation("contract_breach", f"{found.message} (contract {ref}).", found.path, ref)
    for path in body.get("require", ()):
        if is_empty(_field(packet, path)) and (has_payload or path.partition(".")[0] != "payload"):
            yield Violation(
                "contract_breach", f"{path} is missing or empty, and contract {ref} requires it.", path, ref
            )
    granted = {*packet.get("tools", ()), *packet.get("delegableTools", ())}
    if "tools" in body and (extra := granted - set(body["tools"])):
        message = f"It grants {listed(extra)}, which contract {ref} does not allow (only: {listed(body['tools'])})."
        yield Violation("authority_escalation", clean(message), "tools", ref)


def rivals(
    project_state: ProjectState, packet_id: str, key: str | None, resources: dict[str, str], parent: Packet | None
) -> tuple[str | None, list[Violation]]:
    """Who else holds this key, and a violation for that and for each resource that another packet holds."""
    violations = []
    duplicate_of = next((holder for holder in project_state.holders(key) if holder != packet_id), None) if key else None
    if duplicate_of:
        violations.append(
            Violation("duplicate_work", f"{duplicate_of} already holds its idempotencyKey.", "idempotencyKey")
        )
    family = None
    for claim, resource in resources.items():
        for holder in project_state.holders(claim):
            family = family or {packet_id, *(each.id for each in project_state.lineage(parent))}
            if holder not in family and not any(
                each.id == packet_id for each in project_state.lineage(project_state.packet(holder))
            ):
                violations.append(Violation("split_ownership", f"{holder} already owns {resource}.", "owns"))
                break
    return duplicate_of, violations


def _receivers(project_state: ProjectState, created: Event) -> Iterator[str]:
    """Its target, and whoever took it or was given it before it arrived, which must be no way round their contracts."""
    yield created.details["target"]
    packet = project_state.packet(created.packet_id or "")
    for step in packet.steps if packet else ():
        if agent := {"ack": step.actor, "assign": step.value}.get(step.kind):
            yield agent


def _known_as(project_state: ProjectState, run_id: str, agent: str) -> set[str]:
    presence = project_state.presence(run_id, agent)
    return {agent, project_state.placement(agent) or agent, *(presence.rooms if presence else ())}


def _field(packet: Json, path: str) -> Any:
    value: Any = packet
    for part in path.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value
