"""Taking items in: every endpoint hands them to `submit`, and answers with the receipt once they are committed."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from django.conf import settings
from msgspec import structs

from handoffs import arrivals, clock
from handoffs.formats.ahp import WholePacket, admit_whole
from handoffs.formats.records import Record
from handoffs.formats.registry import ADAPTERS, Item, read_item
from handoffs.ingest.inferred_events import take_records
from handoffs.ingest.rate_limits import charge
from handoffs.ingest.refusal_log import note_refusals
from handoffs.protocol import server_events
from handoffs.protocol.admission import admit
from handoffs.protocol.events import Event, Sender
from handoffs.protocol.json_values import Json
from handoffs.protocol.refusals import Limits, Refused
from handoffs.store import log, priority
from handoffs.store.project_state import StoredProjectState
from handoffs.store.records import prepare
from handoffs.store.writer import writer


@dataclass
class Receipt:
    accepted: int = 0
    duplicates: int = 0
    refused: list[Json] = field(default_factory=list)
    run_ids: dict[str, None] = field(default_factory=dict)
    escalation_ids: list[str] = field(default_factory=list)
    """Those that it raised, or raised again."""

    @classmethod
    def joined(cls, pieces: list["Receipt"]) -> "Receipt":
        whole = cls()
        for piece in pieces:
            before = whole.accepted + whole.duplicates + len(whole.refused)
            whole.refused += [each | {"index": before + each["index"]} for each in piece.refused]
            whole.accepted, whole.duplicates = whole.accepted + piece.accepted, whole.duplicates + piece.duplicates
            whole.run_ids |= piece.run_ids
            whole.escalation_ids += piece.escalation_ids
        return whole

    def count(self, index: int, outcome: bool | Refused) -> None:
        if isinstance(outcome, Refused):
            self.refused.append({"index": index, "code": outcome.code, "message": outcome.message})
        elif outcome:
            self.accepted += 1
        else:
            self.duplicates += 1

    @property
    def all_refused(self) -> bool:
        return bool(self.refused) and not self.accepted and not self.duplicates

    def view(self) -> Json:
        return {"accepted": self.accepted, "duplicates": self.duplicates, "refused": self.refused}


def limits() -> Limits:
    configured: Limits = settings.TRANSOM_LIMITS
    return configured


def read_items(items: Iterable[Any]) -> list[Item]:
    """Check parsed JSON. This needs no database, so it is done before the writer's time is taken."""
    bounds = limits()
    return prepared([read_item(item, bounds) for item in priority.giving_way(items)])


def prepared(items: list[Item]) -> list[Item]:
    """With their bodies split and compressed, which would otherwise be done under the project's lock."""
    log.prepare(each for each in items if isinstance(each, Event))
    return prepare(items)


def submit(project_id: int, items: list[Item], sender: Sender, default_run: str | None = None) -> Future[Receipt]:
    """`default_run` is the run of items that name none."""
    charge(sender, len(items))
    arrived = arrivals.arrived_at()

    def work(project_state: StoredProjectState, piece: Sequence[Item]) -> Receipt:
        _fire_missed_deadlines(project_state, piece, arrived)
        return take(project_state, piece, sender, clock.now(), default_run)

    return writer.submit_in_pieces(project_id, work, items, Receipt.joined)


def _fire_missed_deadlines(project_state: StoredProjectState, items: Sequence[Item], arrived: int) -> None:
    """A deadline that is waiting for earlier arrivals must not let a late acknowledgement pass as one in time."""
    for item in items:
        if isinstance(item, Event) and item.type == "packet.acknowledged" and item.packet_id:
            packet = project_state.packet(item.packet_id)
            due = packet.state.due if packet else None
            if packet and due is not None and due <= arrived and project_state.state(packet).delivery == "awaiting":
                server_events.fire_deadline(project_state, packet, arrived)


def take(
    project_state: StoredProjectState, items: Sequence[Item], sender: Sender, now: int, default_run: str | None = None
) -> Receipt:
    receipt, index = Receipt(), 0
    for kind, stretch in groupby(items, lambda item: item.format if isinstance(item, Record) else None):
        outcomes: Iterable[bool | Refused]
        if kind:
            sent = (item for item in stretch if isinstance(item, Record))
            records = [structs.replace(each, body=project_state.redaction.of_record(each.body)) for each in sent]
            outcomes = take_records(project_state, records, ADAPTERS[kind], sender, now, limits(), default_run)
        else:
            outcomes = [_take_event(project_state, item, sender, now, default_run, receipt) for item in stretch]
        for outcome in outcomes:
            receipt.count(index, outcome)
            index += 1
    if receipt.refused:
        note_refusals(project_state.project_id, receipt.refused, items, sender, now)
    return receipt


def _take_event(
    project_state: StoredProjectState, item: Item, sender: Sender, now: int, default_run: str | None, receipt: Receipt
) -> bool | Refused:
    if not isinstance(item, Event):
        assert isinstance(item, Refused)
        return item
    try:
        arrival = (sender, now, default_run)
        stored = (
            admit_whole(project_state, item, *arrival)
            if isinstance(item, WholePacket)
            else admit(project_state, item, *arrival)
        )
    except Refused as refusal:
        return refusal
    receipt.run_ids[item.run_id] = None
    if item.type == "escalation.raised":
        receipt.escalation_ids.append(item.details["escalationId"])
    return stored
