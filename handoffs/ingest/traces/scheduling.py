"""When traces are inferred: a small one before its request is answered, and a large one soon after."""

import time
from collections.abc import Collection
from functools import partial

from more_itertools import chunked

from handoffs.formats.registry import Item
from handoffs.ingest.rate_limits import charge
from handoffs.ingest.submit import Receipt
from handoffs.ingest.traces import rereading
from handoffs.ingest.traces.inferring import infer_traces
from handoffs.ingest.traces.spans import Spans
from handoffs.models import RunRow
from handoffs.protocol.events import Sender
from handoffs.protocol.timestamps import SECOND
from handoffs.store import traces
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import write

_SMALL_TRACE = 1_000
_LARGE_TRACE = 6_000
DELAY = SECOND
_AT_ONCE = 200
_FILE_ENDED = "the imported file ends there"


def take_spans(project_id: int, items: list[Item], sender: Sender) -> Receipt:
    return store_spans(project_id, Spans.read(project_id, items), sender)


def store_spans(project_id: int, spans: Spans, sender: Sender) -> Receipt:
    charge(sender, len(spans.items))
    redo_old_runs(project_id, spans.conversations)
    receipt = spans.store(project_id, sender, DELAY)
    # Inferring a long trace again for every few spans would cost the square of its length.
    later = {
        trace_id
        for trace_id, (added, trace) in spans.added.items()
        if trace.facts > _LARGE_TRACE or (trace.facts > _SMALL_TRACE and added * 10 < trace.facts)
    }
    infer_traces(project_id, set(spans.trace_ids) - later, spans.contents)
    return receipt


def finish_import(project_id: int, trace_ids: Collection[str]) -> list[str]:
    """An imported trace is over, though it may have no root. Returns the runs that the traces are in."""
    runs: dict[str, None] = {}
    chunks = list(chunked(trace_ids, _AT_ONCE))

    def end(chunk: list[str], project_state: StoredProjectState) -> None:
        fresh = [each for each in traces.load(project_id, chunk).values() if each.silence is None]
        for trace in fresh:
            trace.silence, trace.version = _FILE_ENDED, trace.version + 1
        traces.save(project_id, fresh)

    for chunk in chunks:
        write(project_id, partial(end, chunk), [])
        infer_traces(project_id, chunk)
    for chunk in chunks:
        found = traces.runs_of(project_id, chunk)
        runs |= dict.fromkeys(run for trace_id in chunk for run in found.get(trace_id, ()))
    return list(runs)


def infer_due(now: int) -> bool:
    """Large traces, and any that a server left when it stopped."""
    due = traces.passed("due", now, _AT_ONCE)
    started = time.monotonic()
    for project_id, trace_ids in due.items():
        infer_traces(project_id, trace_ids)
    # A trace that keeps growing gets half of the time at most.
    time.sleep(min(time.monotonic() - started, 2) if due else 0)
    return sum(map(len, due.values())) == _AT_ONCE


def reinfer(project_id: int, run_id: str | None = None) -> int:
    """Infer stored runs again by the current rules, telling nobody. Returns how many of them came from spans."""
    runs = RunRow.objects.filter(project_id=project_id).order_by("opened")
    run_ids = list((runs.filter(run_id=run_id) if run_id else runs).values_list("run_id", flat=True))
    return sum(_redo(project_id, each) for each in run_ids)


def redo_old_runs(project_id: int, run_ids: Collection[str]) -> int:
    """Before more spans join them. Returns how many the first release had inferred."""
    return sum(_redo(project_id, run_id) for run_id in rereading.old_runs(project_id, run_ids))


def _redo(project_id: int, run_id: str) -> bool:
    if not traces.traces_in(project_id, [run_id]):
        return False
    infer_traces(project_id, rereading.reread(project_id, rereading.groups_of_runs(project_id, [run_id])), quiet=True)
    return True
