"""Taking in the body of an exporter's request: with the second process if that is ready, and otherwise here."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial

from handoffs.formats.otlp.decode.request import from_request
from handoffs.formats.otlp.decode.result import Decoded
from handoffs.formats.registry import Item
from handoffs.ingest.checking_ahead import check_ahead
from handoffs.ingest.rate_limits import charge
from handoffs.ingest.second_process import Failed, second_process
from handoffs.ingest.submit import Receipt, limits
from handoffs.ingest.traces import foreseeing, scheduling
from handoffs.ingest.traces.applying import apply_step
from handoffs.ingest.traces.fitting import fitted
from handoffs.ingest.traces.foreseeing import Batch
from handoffs.ingest.traces.inferring import infer_traces
from handoffs.ingest.traces.spans import Spans
from handoffs.protocol.events import Sender
from handoffs.protocol.refusals import MIB, Refused
from handoffs.store import priority, traces
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import release_connection, writer

_WORTH_SHARING = range(64_000, 4 * MIB)
"""A smaller body is soon done with. A larger one has its place in the server's memory budget."""
_MANY_SPANS, _MANY_TRACES = 200, 4


def take_request(project_id: int, read_body: Callable[[], bytes], content_type: str, sender: Sender) -> list[str]:
    """Returns the reason for each span that was left out. Raises Refused if the whole body is."""
    try:
        body = read_body()
        is_worth_sharing = len(body) in _WORTH_SHARING
        if is_worth_sharing and second_process.is_ready:
            release_connection()
            parts = second_process.run(foreseeing.foresee, project_id, body, content_type, sender)
            with suppress(Failed), closing(parts):
                return store_foreseen(project_id, parts, sender)
        with priority.computing(len(body)):
            decoded = from_request(body, content_type, limits())
            del body
            spans = _read(project_id, decoded)
            del decoded
    except Refused as refusal:
        # An exporter drops the batch with hardly a word, so the loss is listed where people look.
        scheduling.take_spans(project_id, [refusal], sender)
        raise
    if is_worth_sharing and len(spans.items) >= _MANY_SPANS and len(spans.trace_ids) >= _MANY_TRACES:
        second_process.want(foreseeing.__name__)
    return _reasons(scheduling.store_spans(project_id, spans, sender)) if spans.items else []


def store_foreseen(project_id: int, parts: Iterator[Batch | Decoded], sender: Sender) -> list[str]:
    """Each batch is written while the next is being read."""
    written: list[Future[tuple[Receipt, set[str]]]] = []
    reasons: list[str] = []
    with writer.expecting(project_id):
        for part in parts:
            if isinstance(part, Batch):
                written.append(_submit(project_id, part, sender))
            else:
                rest = part
    if len(written) > 1:
        second_process.want(foreseeing.__name__)
    due: set[str] = set()
    for receipt, left in (each.result() for each in written):
        reasons, due = reasons + _reasons(receipt), due | left
    infer_traces(project_id, due)
    if rest.records or rest.rejected:
        with priority.computing(MIB):
            spans = _read(project_id, rest)
        reasons = _reasons(scheduling.store_spans(project_id, spans, sender)) + reasons
    return reasons


def _read(project_id: int, rest: Decoded) -> Spans:
    refused: list[Item] = [Refused("invalid_event", reason) for reason in rest.rejected]
    return Spans.read(project_id, fitted(project_id, [*refused, *rest.records]))


def _reasons(receipt: Receipt) -> list[str]:
    return [each["message"] for each in receipt.refused]


def _submit(project_id: int, batch: Batch, sender: Sender) -> Future[tuple[Receipt, set[str]]]:
    if scheduling.redo_old_runs(project_id, batch.spans.conversations) or not batch.changes:
        done = Future[tuple[Receipt, set[str]]]()
        done.set_result((scheduling.store_spans(project_id, batch.spans, sender), set()))
        return done
    charge(sender, len(batch.spans.items))
    events = batch.unpack_events()
    check_ahead(project_id, events)
    return writer.submit(project_id, partial(_write, batch, sender), [*batch.spans.items, *events], may_join=True)


def _write(batch: Batch, sender: Sender, project_state: StoredProjectState) -> tuple[Receipt, set[str]]:
    """Returns the traces that are still to be inferred."""
    spans = batch.spans
    receipt, grown, new_facts = spans.add_piece(sender, scheduling.DELAY, project_state, spans.items)
    facts, as_expected = spans.facts_by_trace(), set()
    for expected in (change.plan.trace for change in batch.changes if change.is_last):
        trace, is_all_new = grown.get(expected.id), len(new_facts.get(expected.id, ())) == len(facts[expected.id])
        if trace and is_all_new and (trace.version, trace.facts_version) == (expected.version, expected.facts_version):
            as_expected.add(trace.id)
            if trace.id in batch.without_facts:
                del new_facts[trace.id]
                trace.facts_version = traces.NO_FACTS
    traces.add_facts(project_state.project_id, new_facts)
    step = [change for change in batch.changes if change.plan.trace.id in as_expected]
    again, _ = apply_step(step, False, project_state, grown)
    return receipt, again | (facts.keys() - as_expected)
