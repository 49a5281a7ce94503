"""Saving the state that the log implies: packets, runs, escalations, presences and claims."""

from typing import Any

from handoffs.models import ClaimRow, EscalationRow, PacketRow, PresenceRow, RunRow
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.findings import contract_breaches
from handoffs.protocol.packets import FINAL, Packet
from handoffs.protocol.project_state import Changes
from handoffs.protocol.runs import Run
from handoffs.store import sql

TABLES = (PacketRow, RunRow, EscalationRow, PresenceRow, ClaimRow)


def save(project_id: int, version: int, changes: Changes, new_runs: set[str], new_packets: set[str]) -> None:
    """The new ones are known to have no rows yet."""
    as_state = sql.state_encoder()
    sql.delete(PacketRow, project_id, "packet_id", changes.dropped_packets)
    sql.upsert(
        PacketRow,
        "packet_id",
        "run_id, version, received, source, target, objective, delivery, status, verdict, faulty, breached, "
        "unfinished, due, state",
        [(*_packet_row(project_id, version, packet), as_state(packet)) for packet in changes.packets.values()],
        new_packets,
    )
    sql.upsert(
        RunRow,
        "run_id",
        "version, name, tags, updated, last_at, finished, packets, rejected, unacknowledged, faulty, waiting, opened, "
        "state",
        [(*_run_row(project_id, version, run), as_state(run)) for run in changes.runs.values() if run.events],
        new_runs,
    )
    sql.upsert(
        EscalationRow,
        "escalation_id",
        "run_id, packet_id, raised_seq, status, asker, question, decided_by, note, opened, settled, due, state",
        [(*_escalation_row(project_id, each), as_state(each)) for each in changes.escalations.values()],
    )
    presences = [(project_id, *key, as_state(presence)) for key, presence in changes.presences.items()]
    sql.upsert(PresenceRow, "run_id, agent", "state", presences, new_runs)
    claims = [(project_id, packet_id, claim, seq) for (claim, packet_id), seq in changes.claims.items()]
    sql.upsert(ClaimRow, "packet_id, claim", "seq", [row for row in claims if row[3] is not None])
    sql.delete_each(ClaimRow, "packet_id, claim", [row[:3] for row in claims if row[3] is None])
    if emptied := [run.id for run in changes.runs.values() if not run.events]:
        sql.delete(RunRow, project_id, "run_id", emptied)
        sql.delete(PresenceRow, project_id, "run_id", emptied)


def _packet_row(project_id: int, version: int, packet: Packet) -> tuple[Any, ...]:
    state, terms = packet.state, packet.terms
    return (
        project_id,
        packet.id,
        packet.run_id,
        version,
        terms.received if terms else None,
        packet.source,
        state.target,
        packet.objective,
        state.delivery,
        state.status,
        state.verdict.verdict if state.verdict else None,
        bool(state.findings) and state.findings[0].severity == "error",
        bool(terms and terms.ruling.contracts) and any(contract_breaches(packet)),
        state.status not in FINAL or state.delivery in ("awaiting", "unacknowledged"),
        state.due if state.slow_at is None else min(state.slow_at, state.due or state.slow_at),
    )


def _run_row(project_id: int, version: int, run: Run) -> tuple[Any, ...]:
    counts = (run.packets, run.rejected, run.unacknowledged, run.faulty, run.waiting)
    return (
        project_id,
        run.id,
        version,
        run.name,
        "\n".join(run.tags),
        run.updated,
        run.updated if run.last_at is None else min(run.updated, run.last_at),
        run.finished,
        *counts,
        run.first_seq,
    )


def _escalation_row(project_id: int, each: Escalation) -> tuple[Any, ...]:
    asked = (each.run_id, each.packet_id, each.raised_seq, each.state, each.asker, each.question)
    return (project_id, each.id, *asked, each.decided_by, each.note, each.opened, each.settled, each.due)
