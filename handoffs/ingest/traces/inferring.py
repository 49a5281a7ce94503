"""Bringing the events of some traces up to date, on the caller's thread."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext

from handoffs.formats.otlp.contents import Contents
from handoffs.formats.otlp.frameworks import FACTS_VERSION
from handoffs.ingest.traces.applying import apply_plans
from handoffs.ingest.traces.planning import Planner
from handoffs.ingest.traces.rereading import reread
from handoffs.ingest.traces.spans import stored_contents
from handoffs.store import priority, traces
from handoffs.store.traces import Trace
from handoffs.store.writer import release_connection

_ROUNDS = 4
_FACTS_AT_ONCE = 2_000
_MANY_FACTS = 10_000
_BYTES_A_FACT = 2_000
"""Inferring a fact takes about as long as reading so many bytes."""

_busy: set[tuple[int, str]] = set()
_freed = threading.Condition()


def infer_traces(
    project_id: int, trace_ids: Collection[str], contents: Contents | None = None, *, quiet: bool = False
) -> None:
    """Whatever still changes after a few rounds stays due, for `infer_due`."""
    waiting = set(trace_ids)
    for _ in range(_ROUNDS):
        if not waiting:
            return
        with _claimed(project_id, waiting):
            due = [each for each in traces.load(project_id, waiting).values() if each.inferred < each.version]
            waiting = set()
            if outdated := [each.id for each in due if each.facts_version != FACTS_VERSION]:
                waiting = reread(project_id, outdated)
                due = [each for each in due if each.id not in waiting]
            for batch in _batches(due):
                with priority.without_full_collections() if batch[0].facts > _MANY_FACTS else nullcontext():
                    waiting |= _infer_batch(project_id, batch, contents or stored_contents(project_id), quiet)


def _infer_batch(project_id: int, batch: list[Trace], contents: Contents, quiet: bool) -> set[str]:
    plans = Planner(project_id, contents).plan(batch)
    if batch[0].facts > _FACTS_AT_ONCE:
        # Small traces are inferred as their steps are made, in a queue that this one would hold up.
        with priority.computing(batch[0].facts * _BYTES_A_FACT):
            plans = iter(list(plans))
    return apply_plans(project_id, plans, contents, quiet)


@contextmanager
def _claimed(project_id: int, trace_ids: Collection[str]) -> Iterator[None]:
    """Requests for one trace wait for each other, and the first to go on infers the spans of all."""
    keys = {(project_id, each) for each in trace_ids}
    if not _busy.isdisjoint(keys):
        release_connection()
    with _freed:
        _freed.wait_for(lambda: _busy.isdisjoint(keys))
        _busy.update(keys)
    try:
        yield
    finally:
        with _freed:
            _busy.difference_update(keys)
            _freed.notify_all()


def _batches(due: list[Trace]) -> Iterator[list[Trace]]:
    batch: list[Trace] = []
    facts = 0
    for trace in sorted(due, key=lambda each: each.heard):
        if batch and facts + trace.facts > _FACTS_AT_ONCE:
            yield batch
            batch, facts = [], 0
        batch.append(trace)
        facts += trace.facts
    if batch:
        yield batch
