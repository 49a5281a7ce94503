"""A packet in full: its state, joined to the payload and the result that stay in the log."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from more_itertools import chunked

from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json, checksum
from handoffs.protocol.packets import Finding, Packet
from handoffs.protocol.terms import is_recorded
from handoffs.queries.snapshots import Snapshot
from handoffs.store import log

_AT_ONCE = 20


@dataclass(frozen=True)
class PacketDetail:
    packet: Packet
    fields: Json
    """The details of `packet.created`, with the payload and checksum of a person's edit in place of the original's."""
    result: Json | None
    size: int
    sent: Json
    """The details of `packet.created`, as they were sent."""

    @property
    def has_payload(self) -> bool:
        """False if the spans hold none of it, or only a part."""
        return self.packet.terms is None or self.packet.terms.payload_recorded

    @property
    def has_output(self) -> bool:
        """False if the spans hold none of it or only a part, or if the work is on another packet of a fan-in."""
        terms = self.packet.terms
        return terms is None or terms.basis is None or (not terms.joins and is_recorded(self.result or {}, "output"))


def details_of(project_id: int, packets: Iterable[Packet]) -> Iterator[PacketDetail]:
    """Reads a few packets at a time, as each may be megabytes."""
    for chunk in chunked(packets, _AT_ONCE):
        wanted = [_seqs(packet) for packet in chunk]
        events = {
            each.seq: each for each in log.find(project_id, "seq", {seq for seqs in wanted for seq in seqs if seq})
        }
        for packet, seqs in zip(chunk, wanted, strict=True):
            created, edit, result = (events.get(seq or 0) for seq in seqs)
            sent = fields = created.details if created else {}
            if edit:
                payload = edit.details["proposal"]
                fields = fields | {"payload": payload, "checksum": checksum(payload)}
            size = sum(len(event.text) for event in (created, edit, result) if event)
            yield PacketDetail(packet, fields, result.details if result else None, size, sent)


def packet_view(snapshot: Snapshot, detail: PacketDetail, rooms: dict[str, str]) -> Json:
    packet = detail.packet
    state, terms = packet.state, packet.terms
    usage = packet.usage
    return {
        # A sender's own field of this name is returned as it was sent.
        "usage": usage.view() if usage else None,
        **detail.fields,
        "packetId": packet.id,
        "runId": packet.run_id,
        "taskId": terms.task_id if terms else None,
        "source": packet.source,
        "target": state.target,
        "sourceRoom": rooms.get(packet.source or ""),
        "targetRoom": rooms.get(state.target or ""),
        "delivery": state.delivery,
        "status": state.status,
        "terminalReason": state.reason,
        "verdict": state.verdict.verdict if state.verdict else None,
        "owner": state.owner,
        "ownerClaimId": state.claim_id,
        "duplicateOf": packet.duplicate_of,
        "escalationId": packet.escalation_id or snapshot.latest_escalations.get(packet.id),
        "contracts": terms.ruling.contracts if terms else [],
        "inferred": bool(terms and terms.inferred),
        "createdAt": timestamps.iso(packet.created_at),
        "acknowledgedAt": None if state.acknowledged_at is None else timestamps.iso(state.acknowledged_at),
        "endedAt": None if state.ended_at is None else timestamps.iso(state.ended_at),
        "result": detail.result,
        "findings": [finding_view(each) for each in snapshot.lineage.findings[packet.id]],
    }


def finding_view(finding: Finding) -> Json:
    return {name: getattr(finding, name) for name in ("code", "severity", "side", "message", "path")}


def _seqs(packet: Packet) -> tuple[int | None, int | None, int | None]:
    edit = packet.release.seq if packet.release and packet.release.edited else None
    return packet.terms.seq if packet.terms else None, edit, packet.state.result_seq
