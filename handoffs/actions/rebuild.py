"""Recomputing all derived state from the log."""

from django.db import transaction
from django.dispatch import Signal

from handoffs import wakeups
from handoffs.actions.deletion import DELETED, remove_some
from handoffs.models import ClaimRow, EventRow
from handoffs.protocol import apply
from handoffs.store import derived, log, sql
from handoffs.store.project_state import StoredProjectState

rebuilt = Signal()
"""Sent with `project_id` at the end of the transaction, for those who derive more from the runs."""


def rebuild(project_id: int) -> int:
    """Returns the number of events. It is one transaction, so readers see the old state or the new; writers wait."""
    count = 0
    with transaction.atomic():
        last_seq = sql.lock_project(project_id)[0]
        while remove_some(project_id):
            pass
        for table in derived.TABLES:
            if table is not ClaimRow:
                table.objects.filter(project_id=project_id).delete()
        # The keys of deleted runs are held for good, and the log no longer tells of them.
        ClaimRow.objects.filter(project_id=project_id).exclude(packet_id__startswith=DELETED).delete()
        for events in log.batches(EventRow.objects.filter(project_id=project_id)):
            project_state = StoredProjectState(project_id)
            project_state.horizon = events[-1].seq
            project_state.load_packets(event.packet_id for event in events if event.packet_id)
            apply.replay(project_state, events)
            project_state.last_seq = last_seq
            project_state.save()
            count += len(events)
        rebuilt.send(EventRow, project_id=project_id)
    wakeups.announce([wakeups.project_topic(project_id)])
    return count
