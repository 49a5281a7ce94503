"""Writing the difference that an inference makes, a bounded number of events to a transaction."""

import logging
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from itertools import chain

from django.conf import settings
from django.dispatch import Signal
from more_itertools import chunked

from handoffs import clock
from handoffs.formats.otlp.contents import Contents
from handoffs.formats.otlp.span_facts import digest
from handoffs.ingest.checking_ahead import check_ahead
from handoffs.ingest.refusal_log import note_refusals
from handoffs.ingest.submit import limits
from handoffs.ingest.traces import successors
from handoffs.ingest.traces.changes import Change, changes_of
from handoffs.ingest.traces.planning import NOTHING_LEFT, Plan
from handoffs.models import NoteRow
from handoffs.protocol import retraction
from handoffs.protocol.admission import admit
from handoffs.protocol.refusals import MIB, Refused
from handoffs.protocol.timestamps import SECOND
from handoffs.store import log, priority, sql, traces
from handoffs.store.project_state import StoredProjectState
from handoffs.store.traces import Trace
from handoffs.store.writer import release_connection, writer

logger = logging.getLogger(__name__)

replacing = Signal()
"""Sent inside the transaction with `project_id`, and `packets` and `runs`, each from an old id to its successor."""

WATCHED_SILENCE = 25 * SECOND
_STEP_EVENTS = 480
_READ_AT_ONCE = 50
_STEP_BYTES = 2 * MIB
_STAGES = {"run.started": 0, "packet.created": 2, "packet.acknowledged": 3, "packet.terminal": 5, "run.finished": 6}


def apply_plans(project_id: int, plans: Iterable[Plan], contents: Contents, quiet: bool) -> set[str]:
    """Returns the traces to infer again: another inference came first, or what the trace before left has changed."""
    again: set[str] = set()
    changes = _with_contents(chain.from_iterable(map(changes_of, plans)), contents)
    step = _next_step(project_id, changes, contents)
    while step:
        written = _write(project_id, step, quiet)
        contents.forget_spans()
        # The writer now waits for the database, so this is the time to get the next step ready.
        with priority.quick_turns():
            following = _next_step(project_id, changes, contents)
        stale, revisions = written.result()
        for change in step:
            change.plan.trace.revision = revisions.get(change.plan.trace.id, -1)
        again, step = again | stale, following
    return again


def _with_contents(changes: Iterator[Change], contents: Contents) -> Iterator[Change]:
    for some in chunked(changes, _READ_AT_ONCE):
        contents.prefetch(value for change in some for each in change.planned for value in each.values())
        yield from some


def _next_step(project_id: int, changes: Iterator[Change], contents: Contents) -> list[Change]:
    step: list[Change] = []
    bounds, events, size = limits(), 0, 0
    with priority.computing(MIB):
        for change in priority.giving_way(changes):
            change.added = [event for each in change.planned if (event := change.plan.event(each, contents, bounds))]
            step.append(change)
            events += change.cost
            size += sum(len(each.text) for each in change.added)
            # A small trace is written whole.
            is_finishing = not change.is_last and len(change.plan.added) < _STEP_EVENTS
            if events >= _STEP_EVENTS * (1.5 if is_finishing else 1) or size >= _STEP_BYTES:
                break
        log.prepare(event for change in step for event in change.added)
    check_ahead(project_id, (event for change in step for event in change.added))
    return step


def _write(project_id: int, step: list[Change], quiet: bool) -> Future[tuple[set[str], dict[str, int]]]:
    """Returns once the step has been applied, when only saving it is left."""
    applied = threading.Event()

    def work(project_state: StoredProjectState) -> tuple[set[str], dict[str, int]]:
        outcome = apply_step(step, quiet, project_state)
        project_state.settle()
        applied.set()
        return outcome

    written = writer.submit(project_id, work, [each for change in step for each in change.added], alone=quiet)
    written.add_done_callback(lambda _: applied.set())
    release_connection()
    applied.wait()
    return written


def apply_step(
    step: list[Change], quiet: bool, project_state: StoredProjectState, unsaved: Mapping[str, Trace] = {}
) -> tuple[set[str], dict[str, int]]:
    """`unsaved` are traces that the caller has changed. They are saved with those of the step."""
    project_id, now = project_state.project_id, clock.now()
    stored = {**traces.load(project_id, {change.plan.trace.id for change in step}.difference(unsaved)), **unsaved}
    current = {
        c.plan.trace.id
        for c in step
        if c.plan.trace.id in stored and stored[c.plan.trace.id].revision == c.plan.trace.revision
    }
    again, step = stored.keys() - current, [change for change in step if change.plan.trace.id in current]
    ends = [change.plan for change in step if change.is_last]
    project_state.save()
    project_state.quiet |= quiet
    existing = {link.run_id for plan in ends for link in plan.links}
    project_state.load_runs(existing)
    existing = {run_id for run_id in existing if project_state.run(run_id).events}

    removed = log.find(project_id, "seq", {each.seq for change in step for each in change.removed})
    if removed:
        project_state.load_packets(each.packet_id for each in removed if each.packet_id)
        project_state.remove(removed)
        trimmed = {each.seq for change in step if change.only_trims for each in change.removed}
        retraction.uncount(project_state, [each for each in removed if each.seq in trimmed])
        retraction.forget(project_state, [each for each in removed if each.seq not in trimmed])
    added = [(event, change.plan.trace) for change in step for event in change.added]
    for event, trace in sorted(added, key=lambda each: (each[0].at, _STAGES.get(each[0].type, 4))):
        try:
            admit(project_state, event, trace.sender, now)
        except Refused as refusal:
            _note(project_id, trace, refusal, now)
    speakers = {(each.run_id, each.actor) for each in removed if each.actor and each.type == "message.posted"}
    project_state.forget_speakers(speakers.difference((event.run_id, event.actor) for event, _ in added))
    among = {each.seq: change.candidates for change in step if change.candidates for each in change.removed}
    gone = [(each, among[each.seq]) for each in removed if each.type == "packet.created" and each.seq in among]
    packets, runs = successors.replace_packets(project_state, gone), successors.replace_runs(project_state, ends)
    if packets or runs:
        replacing.send(Plan, project_id=project_id, packets=packets, runs=runs)

    for trace_id in current:
        # What is known may be large, and is put back by the trace's last step.
        stored[trace_id].revision, stored[trace_id].known = stored[trace_id].revision + 1, {}
    for plan in ends:
        _conclude(project_id, plan, stored[plan.trace.id], now)
    inferred_before = [plan.trace.id for plan in ends if plan.trace.revision]
    traces.replace_links(project_id, inferred_before, [link for plan in ends for link in plan.links])
    stale = _stale_neighbours(project_id, ends, existing)
    stored |= traces.load(project_id, stale - stored.keys())
    for trace in filter(None, map(stored.get, stale)):
        trace.version, trace.due = trace.version + 1, now + SECOND
    traces.save(project_id, (stored[each] for each in (current | stale | unsaved.keys()) & stored.keys()))
    return again | stale, {each: stored[each].revision for each in current}


def _conclude(project_id: int, plan: Plan, trace: Trace, now: int) -> None:
    inference, has_grown = plan.inference, trace.version > plan.trace.version
    trace.inferred, trace.due = plan.trace.version, trace.due if has_grown else None
    if inference is None:
        _note(
            project_id, trace, Refused("invalid_event", "Its spans are stored, but no handoffs could be inferred"), now
        )
        return
    if trace.has_old_events:
        sql.delete(NoteRow, project_id, "family", [trace.id])
    trace.has_old_events, trace.is_in_team = False, inference.is_in_team
    trace.known = inference.known if inference.is_open else {}
    trace.silence_limit = WATCHED_SILENCE if inference.is_watched else settings.TRANSOM_SILENT_TRACE_SECONDS * SECOND
    is_open = inference.is_open and not has_grown
    trace.silent_at = (trace.silent_at or trace.heard + trace.silence_limit) if is_open else None


def _stale_neighbours(project_id: int, plans: list[Plan], existing: set[str]) -> set[str]:
    """Two traces of one conversation may have been inferred at once, neither seeing the other."""
    stale = set()
    for plan in plans:
        for link in plan.links:
            if link.run_id in existing:
                before = traces.neighbour(project_id, link.run_id, link.order, later=False)
                if plan.inference and link.given != digest(before.left if before else NOTHING_LEFT):
                    stale.add(link.trace_id)
                after = traces.neighbour(project_id, link.run_id, link.order, later=True)
                stale |= {after.trace_id} if after and after.given != digest(link.left) else set()
        moved = {(link.run_id, link.order) for link in plan.old_links} - {(e.run_id, e.order) for e in plan.links}
        stale |= {after.trace_id for each in moved if (after := traces.neighbour(project_id, *each, later=True))}
    return stale


def _note(project_id: int, trace: Trace, refusal: Refused, now: int) -> None:
    said = {"index": 0, "code": refusal.code, "message": f"Trace {trace.id}: {refusal.message}"}
    note_refusals(project_id, [said], [], trace.sender, now)
