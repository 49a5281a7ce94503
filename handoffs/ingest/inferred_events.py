"""Storing other systems' records, and keeping the events inferred from them true as more arrive."""

from handoffs.formats import otlp
from handoffs.formats.records import Infer, Inferred, Record
from handoffs.protocol import retraction
from handoffs.protocol.admission import admit
from handoffs.protocol.events import Event, Sender, read_event
from handoffs.protocol.redaction import alike
from handoffs.protocol.refusals import Limits, Refused
from handoffs.store import log
from handoffs.store.project_state import StoredProjectState
from handoffs.store.records import StoredRecords, body_of


def take_records(
    project_state: StoredProjectState,
    records: list[Record],
    infer: Infer,
    sender: Sender,
    now: int,
    limits: Limits,
    default_run: str | None,
) -> list[bool | Refused]:
    """For each record: True if it was stored, False if it is a duplicate, or why it was refused."""
    if sender.agent and records and records[0].format == otlp.FORMAT:
        message = f"This token speaks only as {sender.agent}, and a trace speaks for all its agents"
        return [Refused("wrong_agent", message)] * len(records)
    record_store = StoredRecords(project_state.project_id, now)
    record_store.load(record.key for record in records)
    fresh: dict[str, Record] = {}
    outcomes: list[bool | Refused] = []
    for record in records:
        known = fresh.get(record.key) or record_store.get(record.key)
        if known is None:
            fresh[record.key] = record
        if known is None or alike(body_of(known), body_of(record)):
            outcomes.append(known is None)
        else:
            message = f"The id of {record.key} was already used for a record with other content"
            outcomes.append(Refused("event_id_conflict", message))
    record_store.add(list(fresh.values()), now)
    refusals = (
        revise(project_state, infer(list(fresh.values()), record_store), sender, now, limits, default_run)
        if fresh
        else {}
    )
    record_store.discard(refusals.keys() & fresh.keys())
    return [
        refusals.get(record.key, outcome) if outcome is True else outcome
        for record, outcome in zip(records, outcomes, strict=True)
    ]


def revise(
    project_state: StoredProjectState,
    inferred: Inferred,
    sender: Sender,
    now: int,
    limits: Limits,
    default_run: str | None,
) -> dict[str, Refused]:
    """Replace the events of each basis. Returns the first refusal of each basis that had one."""
    refusals: dict[str, Refused] = {}
    events: dict[str, Event] = {}
    for basis, items in inferred.items():
        for item in items:
            try:
                event = read_event(item, limits)
            except Refused as refusal:
                refusals.setdefault(basis, refusal)
            else:
                event.basis, event.stamps = basis, {"inferred": True}
                events[event.id] = event

    project_state.save()
    earlier = log.find_by_basis(project_state.project_id, inferred)
    runs = {event.basis: event.run_id for event in earlier}
    outdated = [
        old for old in earlier if not (old.id in events and events[old.id].repeats(old)) and not _is_binding(old)
    ]
    if outdated:
        project_state.remove(outdated)
        retraction.forget(project_state, outdated)

    project_state.prefetch(list(events.values()))
    for event in events.values():
        try:
            admit(project_state, event, sender, now, runs.get(event.basis, default_run))
        except Refused as refusal:
            refusals.setdefault(event.basis or "", refusal)
    return refusals


def _is_binding(event: Event) -> bool:
    """What a person was asked about stays as they saw it."""
    return event.type.startswith("escalation.") or event.stamps.get("gate", {}).get("action") == "hold"
