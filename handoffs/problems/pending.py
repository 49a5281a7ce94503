"""Noting which runs need a review, in the transaction that changes them."""

from collections.abc import Collection
from typing import Any

from django.dispatch import receiver

from handoffs import clock
from handoffs.actions.deletion import deleting
from handoffs.actions.rebuild import rebuilt
from handoffs.indexes import blocks
from handoffs.ingest.traces import replacing
from handoffs.models import RunRow
from handoffs.problems.models import Occurrence, PendingRun
from handoffs.problems.reviewing import forget_runs
from handoffs.store import sql
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import committing


@receiver(committing)
def _note_changed_runs(project_state: StoredProjectState, **signal: Any) -> None:
    run_ids = dict.fromkeys(run_id for changes in project_state.saved for run_id in changes.runs)
    _note(project_state.project_id, run_ids, project_state.quiet)


@receiver(rebuilt)
def _note_all_runs(project_id: int, **signal: Any) -> None:
    runs = RunRow.objects.filter(project_id=project_id).order_by("opened")
    _note(project_id, list(runs.values_list("run_id", flat=True)), quiet=True)
    blocks.outdate_all(project_id)


@receiver(deleting)
def _forget_runs(project_id: int, run_ids: Collection[str], **signal: Any) -> None:
    forget_runs(project_id, run_ids, clock.now())


@receiver(replacing)
def _follow_successors(project_id: int, packets: dict[str, str], **signal: Any) -> None:
    """Or the review would take a packet that only has a new id for one more that has the problem."""
    for pk, packet_id in list(sql.select(Occurrence, "id, packet_id", project_id, "packet_id", packets)):
        Occurrence.objects.filter(pk=pk).update(packet_id=packets[packet_id])


def _note(project_id: int, run_ids: Collection[str], quiet: bool) -> None:
    if quiet:
        # A run that is waiting with news keeps it.
        waiting = {run_id for (run_id,) in sql.select(PendingRun, "run_id", project_id, "run_id", run_ids)}
        run_ids = [each for each in run_ids if each not in waiting]
    sql.upsert(PendingRun, "run_id", "quiet", [(project_id, each, quiet) for each in run_ids])
