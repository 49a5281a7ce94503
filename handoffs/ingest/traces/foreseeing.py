"""Reading a request's small traces and inferring them before they are stored, which the second process does.

Nothing is decided here. What was foreseen is written only if the trace is then as it was expected to be.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from django.conf import settings
from django.db import connection
from more_itertools import partition, repeat_last

from handoffs.formats.otlp.decode.by_trace import SentTrace, by_trace
from handoffs.formats.otlp.decode.result import Decoded
from handoffs.formats.otlp.frameworks import FACTS_VERSION
from handoffs.formats.records import Record
from handoffs.formats.registry import Item
from handoffs.ingest.submit import limits
from handoffs.ingest.traces.changes import Change, changes_of
from handoffs.ingest.traces.fitting import fitted
from handoffs.ingest.traces.planning import Plan, Planner
from handoffs.ingest.traces.spans import Spans, stored_contents
from handoffs.protocol.events import Event, Sender, from_content
from handoffs.protocol.json_values import load
from handoffs.protocol.redaction import Redaction
from handoffs.protocol.refusals import MIB
from handoffs.store import log, traces
from handoffs.store.job_queue import size_of
from handoffs.store.records import prepare, without_body
from handoffs.store.traces import Trace
from handoffs.store.writer import release_connection

MOST_SPANS = 160
"""Of a small trace."""
_BATCH_SPANS = {"sqlite": (30, 40, 60, 80), "postgresql": (50, 130, 160)}
"""The last is repeated. They start small, as the writer is idle until the first is ready.

On PostgreSQL each batch costs a dozen round trips, and the writer is the slower of the two processes.
"""
_USUAL_BYTES, _MOST_BYTES = MIB // 2, 2 * MIB
_MOST_EVENTS = 720
_PackedEvent = tuple[str, str, int | None, float | None, object]


@dataclass
class Batch:
    """Whole traces of a request, few enough for one transaction if there are any `changes`."""

    spans: Spans
    changes: list[Change] = field(default_factory=list)
    events: list[list[_PackedEvent]] = field(default_factory=list)
    """Those that each change adds. Their text crosses to the server sooner than their content would."""
    without_facts: set[str] = field(default_factory=set)
    """Traces whose facts are not worth storing."""

    def unpack_events(self) -> list[Event]:
        events = []
        for change, packed in zip(self.changes, self.events, strict=True):
            for text, event_id, at, cost, prepared in packed:
                event = change.plan.as_own(from_content(load(text), text, event_id, at))
                event.estimated_cost, event.prepared, event.is_redacted = cost, prepared, True
                change.added.append(event)
            events += change.added
        return events


def foresee(project_id: int, body: bytes, content_type: str, sender: Sender) -> Iterator[Batch | Decoded]:
    """Last comes what is left for the server: large traces, and the reason for each span that was left out."""
    sent, rest = by_trace(body, content_type, limits()), Decoded()
    most = min(MOST_SPANS, _USUAL_BYTES * sum(each.spans for each in sent) // len(body))
    stored = {key: each.facts for key, each in traces.load(project_id, [each.id for each in sent]).items()}
    new = {each.id for each in sent}.difference(stored)
    small, large = partition(lambda each: each.spans + stored.get(each.id, 0) > most, sent)
    contents = stored_contents(project_id)
    planner = Planner(project_id, contents)
    for some in _batches(small, most):
        if records := _decode(some, rest.rejected):
            # A record that is prepared knows its size, which fitting would otherwise have to find.
            items = fitted(project_id, prepare(list[Item](records)))
            batch = Batch(Spans.read(project_id, items, contents))
            _add_changes(project_id, batch, planner, sender, new)
            batch.spans.contents = None
            batch.spans.items = [without_body(each) if isinstance(each, Record) else each for each in batch.spans.items]
            yield batch
    release_connection()
    rest.records = _decode(large, rest.rejected)
    yield rest


def _batches(small: Iterable[SentTrace], most: int) -> Iterator[list[SentTrace]]:
    batch: list[SentTrace] = []
    sizes = (min(each, most) for each in repeat_last(_BATCH_SPANS[connection.vendor]))
    room = next(sizes)
    for trace in small:
        if batch and trace.spans > room:
            yield batch
            batch, room = [], next(sizes)
        batch.append(trace)
        room -= trace.spans
    yield batch


def _decode(sent: Iterable[SentTrace], rejected: list[str]) -> list[Record]:
    records: list[Record] = []
    for decoded in (each.decode() for each in sent):
        records += decoded.records
        rejected += decoded.rejected
    return records


def _add_changes(project_id: int, batch: Batch, planner: Planner, sender: Sender, new: set[str]) -> None:
    contents, facts = batch.spans.contents, batch.spans.facts_by_trace()
    assert contents
    known, expected = traces.load(project_id, facts.keys() - new), []
    for trace_id, added in facts.items():
        trace = known.get(trace_id) or Trace(trace_id, trace_id, facts_version=FACTS_VERSION)
        trace.gain(len(added), sender)
        if trace.facts_version == FACTS_VERSION and trace.facts <= 2 * MOST_SPANS:
            expected.append(trace)
    bounds, events, size = limits(), 0, sum(map(size_of, batch.spans.items))
    redaction = Redaction(settings.TRANSOM_REDACT_KEYS)
    for plan in planner.plan_ahead(expected, facts):
        changes = _changes(plan)
        if plan.trace.revision:
            contents.prefetch(value for each in plan.added for value in each.values())
        for change in changes:
            for planned in change.planned:
                if event := plan.event(planned, contents, bounds):
                    event.redact(redaction)
                    change.added.append(event)
                    if (size := size + len(event.text)) > _MOST_BYTES:
                        return
            change.planned, events = [], events + change.cost
        if events > _MOST_EVENTS or size > _MOST_BYTES:
            return
        for change in changes:
            log.prepare(change.added)
            batch.events.append([(e.text, e.id, e.stated_at, e.estimated_cost, e.prepared) for e in change.added])
            change.added = []
        if not _needs_facts(plan):
            batch.without_facts.add(plan.trace.id)
        # These have become events, and would only have to be copied to the server.
        plan.added = []
        if plan.inference:
            plan.inference.events, plan.inference.packets = [], []
        batch.changes += changes


def _needs_facts(plan: Plan) -> bool:
    """Only a late span would have a trace inferred again that came whole and is in no conversation."""
    if plan.inference is None or plan.inference.is_open or plan.links or plan.trace.version > 1:
        return True
    # If it has no agents or no payloads, the Connect page reads in them why.
    return not (plan.inference.packets and all(each.payload for each in plan.inference.packets))


def _changes(plan: Plan) -> list[Change]:
    if plan.removed:
        return list(changes_of(plan))
    return [Change(plan, planned=sorted(plan.added, key=attrgetter("at")), is_last=True)]
