"""Ending the traces from which nothing is heard. A later span takes that back."""

from collections.abc import Collection
from functools import partial

from django.conf import settings
from more_itertools import chunked

from handoffs.ingest.traces.applying import WATCHED_SILENCE
from handoffs.ingest.traces.inferring import infer_traces
from handoffs.models import TraceRow
from handoffs.protocol.timestamps import SECOND, format_duration
from handoffs.store import traces
from handoffs.store.project_state import StoredProjectState
from handoffs.store.traces import Trace
from handoffs.store.writer import write

_AT_ONCE = 200
_AWAY = 10 * SECOND
"""Sweeps that are further apart than this show that the server or its database was away."""


class _Listening:
    since = last = 0


def note_alive(project_id: int, trace_ids: Collection[str], now: int) -> None:
    """A heartbeat from the process in which these traces are running."""
    until = now + WATCHED_SILENCE
    for ids in chunked(trace_ids, 900):
        rows = TraceRow.objects.filter(project_id=project_id, trace_id__in=ids)
        rows.filter(silent_at__lt=until).update(silent_at=until)
        # It was only cut off for a while.
        if silenced := list(rows.filter(silent_at=None, due=None).values_list("trace_id", flat=True)):
            _revive(project_id, [each.id for each in traces.load(project_id, silenced).values() if each.silence], now)


def end_silent_traces(now: int) -> bool:
    due = traces.passed("silent_at", now, _AT_ONCE)
    if not 0 <= now - _Listening.last <= _AWAY:
        _Listening.since = now
    _Listening.last = now
    for project_id, trace_ids in due.items():
        infer_traces(project_id, write(project_id, partial(_end, trace_ids, now)))
    return sum(map(len, due.values())) == _AT_ONCE


def _end(trace_ids: list[str], now: int, project_state: StoredProjectState) -> list[str]:
    project_id = project_state.project_id
    due = [each for each in traces.load(project_id, trace_ids).values() if each.silent_at and each.silent_at <= now]
    runs = traces.runs_of(project_id, [each.id for each in due])
    for trace in due:
        limit = trace.silence_limit or settings.TRANSOM_SILENT_TRACE_SECONDS * SECOND
        if now < _Listening.since + limit:
            # Nothing could be heard while Transom itself was away.
            trace.silent_at = _Listening.since + limit
        elif limit != WATCHED_SILENCE and any(project_state.run(each).waiting for each in runs.get(trace.id, ())):
            # Waiting for a person is not silence, and the agent needs time after the answer.
            trace.silent_at, trace.was_waiting = now + min(limit, 30 * SECOND), True
        elif trace.was_waiting:
            trace.silent_at, trace.was_waiting = now + limit, False
        elif trace.is_in_team and _has_gone_on(project_id, trace):
            trace.silent_at = None
        else:
            trace.silence, trace.silent_at = f"nothing heard for {format_duration(limit)}", None
            trace.version, trace.due = trace.version + 1, now + SECOND
    traces.save(project_id, due)
    return [each.id for each in due if each.silence]


def _has_gone_on(project_id: int, trace: Trace) -> bool:
    links = traces.links_of(project_id, [trace.id])
    return any(traces.neighbour(project_id, each.run_id, each.order, later=True) for each in links)


def _revive(project_id: int, trace_ids: list[str], now: int) -> None:
    def work(project_state: StoredProjectState) -> None:
        found = traces.load(project_id, trace_ids).values()
        for trace in found:
            trace.silence, trace.heard, trace.version, trace.due = None, now, trace.version + 1, now
        traces.save(project_id, found)

    if trace_ids:
        write(project_id, work)
