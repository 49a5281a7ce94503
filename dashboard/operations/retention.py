"""Retention: deleting the runs that have been quiet for longer than their project keeps them."""

import logging
from functools import partial

from django.contrib.sessions.backends.db import SessionStore
from django.db import transaction
from django.db.models import QuerySet
from django.template.defaultfilters import pluralize

from dashboard.accounts import audit
from dashboard.postmortems.models import PostMortem
from handoffs.actions.deletion import delete_runs, delete_strays, remove_rest
from handoffs.models import Project, RefusalRow, RunRow
from handoffs.protocol.timestamps import SECOND
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import write_alone

logger = logging.getLogger(__name__)

_DAY = 24 * 3600 * SECOND
_BATCH_RUNS = 100
_BATCH_EVENTS = 2_000


def apply_retention(now: int) -> bool:
    """Deletes one small batch in each project. Returns whether there may be more."""
    more = False
    for project in Project.objects.filter(retention_days__gt=0):
        if write_alone(project.pk, partial(_delete_batch, project, now)):
            more = True
        elif days := project.retention_days:
            more |= delete_strays(project.pk, max(0, now - days * _DAY), _BATCH_RUNS) > 0
        remove_rest(project.pk)
    return more


def runs_past(project: Project, days: int, now: int) -> QuerySet[RunRow]:
    """Those that keeping runs for so many days would delete."""
    before = max(0, now - days * _DAY)
    studied = PostMortem.objects.filter(project=project).values("run_id")
    return RunRow.objects.filter(project=project, updated__lt=before, waiting=0).exclude(run_id__in=studied)


def _delete_batch(project: Project, now: int, project_state: StoredProjectState) -> bool:
    """They are chosen under the lock, as an event or an escalation may arrive at any moment."""
    project.refresh_from_db(fields=["retention_days"])
    if not (days := project.retention_days):
        return False
    run_ids: list[str] = []
    events = 0
    for row in runs_past(project, days, now).order_by("updated")[:_BATCH_RUNS]:
        if run_ids and events + row.run.events > _BATCH_EVENTS:
            break
        run_ids.append(row.run_id)
        events += row.run.events
    if run_ids:
        delete_runs(project.pk, run_ids)
        subject = f"{len(run_ids)} run{pluralize(len(run_ids))} with no event for {days} day{pluralize(days)}"
        audit.note(project, "Transom", "deleted by retention", subject, "\n".join(run_ids))
        fields = {"project": project.name, "runs": len(run_ids), "events": events}
        transaction.on_commit(lambda: logger.info("retention", extra={"fields": fields}))
    RefusalRow.objects.filter(project=project, received__lt=max(0, now - days * _DAY)).delete()
    return bool(run_ids)


def forget_sessions(now: int) -> bool:
    SessionStore.clear_expired()
    return False
