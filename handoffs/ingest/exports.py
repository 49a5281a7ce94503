"""A run's log as a file, and putting such a file back exactly."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from handoffs.actions.contracts import add_contracts, all_contracts
from handoffs.models import EventRow
from handoffs.protocol import timestamps
from handoffs.protocol.admission import is_resent, is_restated, record
from handoffs.protocol.approval_rules import read_rule
from handoffs.protocol.contracts import read_contract
from handoffs.protocol.events import ON_RAISED, RULES_APPLIED, Event, Origin, Sender, read_event
from handoffs.protocol.json_values import Json, clean, dump
from handoffs.protocol.packets import GateResult, Violation
from handoffs.protocol.refusals import Limits, Refused
from handoffs.queries.snapshots import Snapshot
from handoffs.store import log
from handoffs.store.project_state import StoredProjectState

FORMAT_VERSION = 1


class _Lost(msgspec.Struct, rename="camel"):
    violations: list[Violation]
    duplicate_of: str | None


class _Stamps(msgspec.Struct, rename="camel"):
    run_id: str
    received_at: str
    origin: Origin
    sent_by: str
    sender_id: str
    inferred: bool = False
    gate: GateResult | None = None
    lost_to: _Lost | None = None
    estimated_cost: Annotated[float, msgspec.Meta(ge=0, lt=2.0**100)] | None = None


def export_lines(snapshot: Snapshot) -> Iterator[str]:
    """A header with the contracts that the run used, then its events. Yields many lines at a time."""
    project_id, run = snapshot.project_id, snapshot.run
    used = {ref for packet in snapshot.packets.values() if packet.terms for ref in packet.terms.ruling.contracts}
    contracts = [contract.view() for contract in all_contracts(project_id) if contract.ref in used]
    yield dump({"transomExport": FORMAT_VERSION, "runId": run.id, "contracts": contracts}) + "\n"
    for events in log.batches(EventRow.objects.filter(project_id=project_id, run_id=run.id, seq__lte=run.last_seq)):
        yield "".join(dump(event.view()) + "\n" for event in events)


def is_header(item: Any) -> bool:
    return isinstance(item, dict) and "transomExport" in item and "event" not in item


def restore_contracts(project_state: StoredProjectState, header: Json, admin: Sender) -> None:
    if header["transomExport"] != FORMAT_VERSION:
        raise Refused("invalid_body", "This export is from a newer Transom. Upgrade, then import it.")
    views = header.get("contracts", [])
    if not isinstance(views, list) or not all(isinstance(view, dict) for view in views):
        raise Refused("invalid_body", "The export's contracts must be a list of objects.")
    add_contracts(project_state, [read_contract(view.get("name"), view.get("version"), view) for view in views], admin)


def read_exported(item: Json, limits: Limits) -> Event:
    """An event with the stamps that it was exported with. Only an admin's file may be read this way."""
    event = read_event(item, limits)
    try:
        stamps = msgspec.convert(item, _Stamps)
        event.received = timestamps.parse(stamps.received_at)
    except (msgspec.ValidationError, ValueError) as error:
        raise Refused("invalid_event", f"{event.type}: its stamps are damaged: {error}") from None
    if event.type == "packet.created" and stamps.gate is None:
        raise Refused("invalid_event", "packet.created: its gate stamp is missing")
    if event.type == RULES_APPLIED:
        for key in ("binding", "exempting"):
            event.details[key] = [read_rule(each.get("name"), each).view() for each in event.details[key]]
        event.text = dump(event.content)
    event.run_id, event.origin = event.named_run or "", stamps.origin
    event.sent_by, event.sender_id = clean(stamps.sent_by), clean(stamps.sender_id)
    event.stamps = {name: item[name] for name in ("inferred", "gate", "lostTo") if item.get(name)}
    if stamps.estimated_cost is not None:
        event.stamps["estimatedCost"] = stamps.estimated_cost
    return event


def restore_event(project_state: StoredProjectState, event: Event, now: int) -> bool:
    """Like `admit`, except that what Transom once decided is taken from the file and not decided again."""
    if is_resent(project_state, event):
        return False
    packet = project_state.packet(event.packet_id) if event.packet_id else None
    if packet and packet.run_id != event.run_id:
        raise Refused(
            "packet_id_conflict", f"The packet {packet.id} is in the run {packet.run_id}, not in {event.run_id}"
        )
    if is_restated(project_state, event, packet):
        return False
    for ref in event.stamps.get("gate", {}).get("contracts", ()):
        if project_state.contract(ref) is None:
            raise Refused("invalid_event", f"It was bound by contract {ref}, which the file does not hold")
    if event.type in ON_RAISED:
        _check_settling(project_state, event)
    event.stamps = event.stamps | {"restoredAt": timestamps.iso(now)}
    record(project_state, event)
    return True


def _check_settling(project_state: StoredProjectState, event: Event) -> None:
    escalation = project_state.escalation(event.details["escalationId"])
    if escalation is None or escalation.raised_seq is None or escalation.run_id != event.run_id:
        raise Refused("escalation_id_conflict", f"{event.details['escalationId']} was not raised in this run")
    if escalation.state == "open" and "restoredAt" not in project_state.event(escalation.raised_seq).stamps:
        # An agent may be waiting for it, and a file must not decide in a person's name.
        raise Refused("escalation_id_conflict", f"{escalation.id} was raised here and is open: decide it in the inbox")
