"""Making the facts of stored spans again: for those of an earlier release, and for `transom reinfer`."""

from collections.abc import Collection, Iterator

from django.db.models import Max
from more_itertools import chunked

from handoffs import clock
from handoffs.formats import otlp
from handoffs.formats.otlp import frameworks
from handoffs.formats.otlp.span_facts import SpanFacts
from handoffs.formats.otlp.spans import Span
from handoffs.ingest.traces.spans import trace_of
from handoffs.models import FactsRow, NoteRow, RecordRow
from handoffs.protocol.events import Sender
from handoffs.protocol.timestamps import SECOND
from handoffs.store import sql, traces
from handoffs.store.project_state import StoredProjectState
from handoffs.store.records import StoredRecords
from handoffs.store.traces import Trace
from handoffs.store.writer import write

_AT_ONCE = 50
_GRACE = 600 * SECOND
"""Whoever reads a trace again infers it too. A server does so only if that one died."""


def groups_of_runs(project_id: int, run_ids: Collection[str]) -> set[str]:
    return traces.traces_in(project_id, run_ids).union(map(otlp.group_of, run_ids))


def old_runs(project_id: int, run_ids: Collection[str]) -> list[str]:
    """Those that the first release inferred, and that have not been inferred since."""
    by_group = {otlp.group_of(each): each for each in run_ids}
    return [by_group[group] for (group,) in sql.select(NoteRow, "DISTINCT family", project_id, "family", by_group)]


def reread(project_id: int, groups: Collection[str]) -> set[str]:
    """Returns the traces, which are then due. A group is a trace, or the records of a conversation that are in none."""
    newest = FactsRow.objects.aggregate(newest=Max("id"))["newest"] or 0
    facts: dict[str, list[SpanFacts]] = {}
    found: dict[str, Trace] = {}
    read: set[str] = set()
    unread = set(groups)
    while unread:
        read |= unread
        for trace_id, group, received, span_facts in _read(project_id, unread):
            facts.setdefault(trace_id, []).extend(span_facts)
            trace = found.setdefault(trace_id, Trace(trace_id, trace_id))
            trace.heard, trace.group = max(trace.heard, received), trace.group if group in found else group
        known = traces.load(project_id, found.keys() | unread)
        conversations = {otlp.group_of(e.team) for found_facts in facts.values() for e in found_facts if e.team}
        unread = {*found, *conversations, *(each.group for each in known.values())} - read

    def store(project_state: StoredProjectState) -> None:
        stored, old = traces.load(project_id, found), traces.old_bases(project_id, found)
        senders = sql.events_by_basis("DISTINCT basis, sent_by, sender_id", project_id, old)
        for basis, name, sender_id in senders:
            found[old[basis]].sender, found[old[basis]].has_old_events = Sender(name, sender_id), True
        for trace_id, fresh in found.items():
            trace = stored.setdefault(trace_id, fresh)
            trace.facts, trace.facts_version, trace.known = len(facts[trace_id]), frameworks.FACTS_VERSION, {}
            trace.version, trace.due = trace.version + 1, trace.due or clock.now() + _GRACE
        # Facts that came meanwhile stay. Any that are then there twice are the same.
        ids = [id for (id,) in sql.select(FactsRow, "id", project_id, "trace_id", found) if id <= newest]
        sql.delete(FactsRow, project_id, "id", ids)
        sql.delete(NoteRow, project_id, "family", read.difference(found))
        traces.add_facts(project_id, {key: [*map(traces.pack_facts, each)] for key, each in facts.items()})
        traces.save(project_id, stored.values())

    write(project_id, store, [])
    return set(found)


def _read(project_id: int, groups: Collection[str]) -> Iterator[tuple[str, str, int, list[SpanFacts]]]:
    rows = sql.select(RecordRow, "key, received, format", project_id, "group_key", groups)
    received = {key: at for key, at, kind in rows if kind == otlp.FORMAT}
    for keys in chunked(received, _AT_ONCE):
        for record in StoredRecords(project_id).find("key", keys):
            facts = frameworks.read(Span.of(record), {})
            yield trace_of(facts[0]), record.group or "", received[record.key], facts
