"""The one way into the log: drop duplicates, refuse conflicts, settle races, run the gate, stamp, append and apply."""

import msgspec

from handoffs.protocol import apply, gate, learning
from handoffs.protocol.events import OURS, RESERVED, TRANSOM, Event, Sender, own_event
from handoffs.protocol.json_values import Json
from handoffs.protocol.packets import FINAL, GateResult, Packet
from handoffs.protocol.project_state import ProjectState
from handoffs.protocol.redaction import alike
from handoffs.protocol.refusals import Refused
from handoffs.protocol.steps import read_step

_ASKED = ("question", "proposal")


def admit(project_state: ProjectState, event: Event, sender: Sender, now: int, default_run: str | None = None) -> bool:
    """True if the event was stored, False if it is a duplicate. Raises Refused, having changed nothing."""
    if sender.origin == "sender":
        event.redact(project_state.redaction)
    if is_resent(project_state, event):
        return False
    packet = project_state.packet(event.packet_id) if event.packet_id else None
    if sender.origin == "sender":
        _check_sender(project_state, event, sender, packet)
    event.run_id = _find_run(project_state, event, packet, default_run)
    if is_restated(project_state, event, packet):
        return False
    if event.type in ("packet.assigned", "packet.acknowledged") and packet and packet.terms and not event.inferred:
        _check_route(project_state, packet, event)

    if packet and packet.filed and packet.run_id != event.run_id:
        apply.move(project_state, packet, event.run_id)
    ruling, learned = None, False
    if event.type == "packet.created":
        ruling = gate.rule_on(project_state, event)
        ruling.usual, learned = learning.judge(project_state, event)
        event.stamps = event.stamps | {"gate": msgspec.to_builtins(ruling)}
    elif packet and packet.has_claims:
        _race_for_claims(project_state, packet, event)
    if event.estimated_cost is not None:
        event.stamps = event.stamps | {"estimatedCost": event.estimated_cost}
    event.received, event.origin, event.sent_by, event.sender_id = now, sender.origin, sender.name, sender.id
    record(project_state, event)
    if learned and (replacement := project_state.packet(event.packet_id or "")):
        replacement.learned = True

    if ruling and ruling.action != "allow":
        _announce(project_state, event, ruling, now)
    packet = project_state.packet(event.packet_id or "") if ruling else packet
    if packet and packet.was_held:
        _withdraw_if_ended(project_state, packet, now)
    return True


def record(project_state: ProjectState, event: Event) -> None:
    project_state.last_seq = event.seq = project_state.last_seq + 1
    project_state.append(event)
    apply.apply(project_state, event)


def _check_sender(project_state: ProjectState, event: Event, sender: Sender, packet: Packet | None) -> None:
    details = event.details
    if event.type in RESERVED and not (event.basis and event.type == "packet.overdue"):
        raise Refused("reserved_event", f"Only Transom writes {event.type}")
    if OURS in event.text:
        _check_ids(event)
    if sender.agent is None:
        return
    speakers = [event.actor, details["source"] if event.type == "packet.created" else None]
    if event.actor is None and event.packet_id and event.type != "packet.created":
        # It would count as its target's, and the target of a packet not seen yet could be anyone.
        speakers.append(project_state.state(packet).target if packet and packet.terms else "the packet's target")
    if event.type == "escalation.withdrawn":
        escalation = project_state.escalation(details["escalationId"])
        speakers.append(escalation.asker if escalation else "whoever is yet to raise it")
    if other := next((name for name in speakers if name not in (None, sender.agent)), None):
        raise Refused("wrong_agent", f"This token speaks only as {sender.agent}, and the event is from {other}")


def _check_ids(event: Event) -> None:
    details = event.details
    if event.type in ("escalation.raised", "escalation.withdrawn") and details["escalationId"].startswith(OURS):
        raise Refused("reserved_event", f"{details['escalationId']} is Transom's: to withdraw it, cancel its packet")
    ids = {"eventId": event.id, "packetId": event.packet_id, "runId": event.named_run, "taskId": event.task_id}
    for field, value in ids.items():
        if value and value.startswith(OURS):
            raise Refused("invalid_event", f'{event.type}: {field} must not start with "{OURS}"')


def _find_run(project_state: ProjectState, event: Event, packet: Packet | None, default_run: str | None) -> str:
    named = event.named_run
    if event.type == "escalation.withdrawn" and (escalation := project_state.escalation(event.details["escalationId"])):
        if named not in (None, escalation.run_id):
            raise Refused(
                "escalation_id_conflict", f"{escalation.id} is in the run {escalation.run_id}, not in {named}"
            )
        return escalation.run_id
    if packet and not packet.filed:
        if named not in (None, packet.run_id):
            raise Refused("packet_id_conflict", f"The packet {packet.id} is in the run {packet.run_id}, not in {named}")
        return packet.run_id
    if named:
        return named
    if event.type == "packet.created" and (parent := project_state.packet(event.details.get("parentPacketId", ""))):
        return parent.run_id
    if packet and not (event.type == "packet.created" and (default_run or event.task_id)):
        return packet.run_id
    if run_id := default_run or event.task_id:
        return run_id
    raise Refused("invalid_event", f"{event.type} needs runId or taskId, or the packetId of a packet already sent")


def is_resent(project_state: ProjectState, event: Event) -> bool:
    """Whether its id is in the log already. Raises Refused if that is another event."""
    stored = project_state.event_named(event.id)
    if stored is None:
        return False
    if not event.repeats(stored):
        raise Refused("event_id_conflict", f"The eventId {event.id} was already used for an event with other content")
    event.run_id = stored.run_id
    return True


def is_restated(project_state: ProjectState, event: Event, packet: Packet | None) -> bool:
    """Whether it creates a packet or asks a question that is there already. Raises Refused if it differs."""
    if event.type == "packet.created" and packet and packet.terms:
        if not alike(_without_run(event.details), _without_run(project_state.event(packet.terms.seq).details)):
            raise Refused("packet_id_conflict", f"The packet {packet.id} was already created with other details")
        return True
    if event.type == "escalation.raised":
        escalation = project_state.escalation(event.details["escalationId"])
        if escalation and escalation.raised_seq is not None:
            asked = project_state.event(escalation.raised_seq).details
            if (escalation.run_id, escalation.packet_id) != (event.run_id, event.packet_id) or not all(
                alike(asked.get(field), event.details.get(field)) for field in _ASKED
            ):
                message = f"{escalation.id} was already raised with another run, packet, question or proposal"
                raise Refused("escalation_id_conflict", message)
            return True
    return False


def _without_run(details: Json) -> Json:
    return {key: value for key, value in details.items() if key != "runId"}


def _check_route(project_state: ProjectState, packet: Packet, event: Event) -> None:
    terms = packet.terms
    assert terms is not None
    agent = event.details.get("target") if event.type == "packet.assigned" else event.actor
    if not project_state.routed_contracts():
        return
    agent = agent or project_state.state(packet).target or terms.target
    for contract in gate.on_route(project_state, packet.run_id, terms.source, agent):
        # What applies was fixed on arrival, so a newer contract does not shut the packet's own target out.
        # One that it would have met but for joining the room afterwards does.
        if contract.ref not in terms.ruling.contracts and (agent != terms.target or contract.since < terms.seq):
            message = (
                f"Packets from {terms.source} to {agent} must pass contract {contract.ref}, and {packet.id} did not"
            )
            raise Refused("route_not_gated", f"{message}. Send a new packet to {agent}.")


def _race_for_claims(project_state: ProjectState, packet: Packet, event: Event) -> None:
    """A late acknowledgement takes back the key and the resources only if nobody else has them by now."""
    terms, step = packet.terms, read_step(event)
    if terms is None or step is None or step.kind in ("assign", "deny", "reject"):
        return
    state = project_state.state(packet)
    given_up = state.delivery == "unacknowledged" or (
        state.delivery in ("awaiting", "withdrawn") and state.status in FINAL
    )
    by_source = step.kind == "end" and step.actor == terms.source != state.target
    if given_up and not by_source and step.value not in ("cancelled", "pending", "assigned"):
        parent = project_state.packet(terms.parent_id) if terms.parent_id else None
        duplicate_of, violations = gate.rivals(project_state, packet.id, terms.key, terms.owns, parent)
        if violations:
            # Crossing a cancellation is no fault. The packet only stays without an owner.
            fault = state.delivery != "withdrawn"
            lost = {"duplicateOf": duplicate_of if fault else None, "violations": violations if fault else []}
            event.stamps = event.stamps | {"lostTo": msgspec.to_builtins(lost)}


def _announce(project_state: ProjectState, created: Event, ruling: GateResult, now: int) -> None:
    packet = created.details
    reasons = " ".join(each.message for each in ruling.violations[:5])
    if ruling.action == "deny":
        kind, details = "gate.deny", {"gateId": "transom", "gateReason": reasons}
    else:
        kind, details = "escalation.raised", _ask_about(project_state, packet, ruling)
    actor = packet["source"] if ruling.action == "hold" else None
    admit(project_state, own_event(kind, created.run_id, created.packet_id, details, actor), TRANSOM, now)


def _ask_about(project_state: ProjectState, packet: Json, ruling: GateResult) -> Json:
    schemas = [
        each.body["payloadSchema"] for each in apply.contracts_of(project_state, ruling) if "payloadSchema" in each.body
    ]
    details = {
        "escalationId": ruling.escalation_id,
        "question": packet.get("objective") or f"Let {packet['source']} hand this to {packet['target']}?",
        "proposal": packet.get("payload"),
        "allow": ["approve", "edit", "reject"],
    }
    # The first schema is shown, to build a form from. An edit is checked against them all.
    details["proposalSchema"] = schemas[0] if schemas else None
    return {key: value for key, value in details.items() if value is not None}


def _withdraw_if_ended(project_state: ProjectState, packet: Packet, now: int) -> None:
    assert packet.terms is not None
    escalation = project_state.escalation(packet.terms.ruling.escalation_id or "")
    if escalation and escalation.state == "open" and project_state.state(packet).delivery != "held":
        details = {"escalationId": escalation.id}
        admit(project_state, own_event("escalation.withdrawn", packet.run_id, packet.id, details), TRANSOM, now)
