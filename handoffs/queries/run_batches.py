"""Reading many runs in turn, with a few queries for each batch and without crowding the live runs out of the cache."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from more_itertools import chunked

from handoffs.models import ESCALATION, PACKET, EscalationRow, PacketRow, RunRow
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.packets import Packet
from handoffs.protocol.runs import Run
from handoffs.store import sql

_RUNS_AT_ONCE = 100


@dataclass(frozen=True)
class StoredRun:
    run: Run
    version: int
    lineage: Lineage
    escalations: list[Escalation]


def stored_runs(project_id: int, run_ids: Sequence[str]) -> Iterator[StoredRun]:
    """In the order given. A run that has been deleted meanwhile is left out."""
    for batch in chunked(run_ids, _RUNS_AT_ONCE):
        ours = {"project_id": project_id, "run_id__in": batch}
        # Runs are read first, so that a commit in between leaves a version that is too old, never one that is too new.
        rows = {row.run_id: row for row in RunRow.objects.filter(**ours)}
        packets: defaultdict[str, list[Packet]] = defaultdict(list)
        for packet in map(PACKET.decode, PacketRow.objects.filter(**ours).values_list("state", flat=True)):
            packets[packet.run_id].append(packet)
        escalations = escalations_of(project_id, batch)
        for row in filter(None, map(rows.get, batch)):
            yield StoredRun(row.run, row.version, Lineage(packets[row.run_id]), escalations[row.run_id])


def escalations_of(project_id: int, run_ids: Collection[str]) -> defaultdict[str, list[Escalation]]:
    """By run, in the order in which they were raised."""
    found = (ESCALATION.decode(state) for (state,) in sql.select(EscalationRow, "state", project_id, "run_id", run_ids))
    escalations: defaultdict[str, list[Escalation]] = defaultdict(list)
    for escalation in sorted((each for each in found if each.raised_seq), key=lambda each: each.raised_seq or 0):
        escalations[escalation.run_id].append(escalation)
    return escalations
