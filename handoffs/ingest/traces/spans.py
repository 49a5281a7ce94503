"""Storing spans with their facts, and noting that their traces are to be inferred."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

from django.conf import settings
from msgspec import structs

from handoffs import clock
from handoffs.formats.otlp.contents import Contents
from handoffs.formats.otlp.frameworks import FACTS_VERSION
from handoffs.formats.otlp.span_facts import SpanFacts
from handoffs.formats.records import Inferred, Record, RecordStore
from handoffs.formats.registry import Item
from handoffs.ingest.inferred_events import take_records
from handoffs.ingest.refusal_log import note_refusals
from handoffs.ingest.submit import Receipt, limits
from handoffs.models import RecordRow
from handoffs.protocol.events import Sender
from handoffs.protocol.redaction import Redaction
from handoffs.protocol.refusals import Refused
from handoffs.store import sql, traces
from handoffs.store.priority import give_way, giving_way
from handoffs.store.project_state import StoredProjectState
from handoffs.store.records import StoredRecords, prepare
from handoffs.store.traces import Trace
from handoffs.store.writer import writer


def stored_contents(project_id: int) -> Contents:
    def find(keys: Collection[str]) -> list[Record]:
        return StoredRecords(project_id).find("key", keys)

    return Contents(find)


def trace_of(facts: SpanFacts) -> str:
    return facts.trace or facts.record.partition("/")[0]


@dataclass
class Spans:
    """Spans that have been redacted and read, which needs no lock."""

    items: list[Item]
    contents: Contents
    facts: dict[str, list[SpanFacts]]
    """By the key of their record."""
    added: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Once they are stored, how many facts each trace gained, and how many it has."""

    @classmethod
    def read(cls, project_id: int, items: list[Item]) -> "Spans":
        redaction, contents = Redaction(settings.TRANSOM_REDACT_KEYS), stored_contents(project_id)
        if redaction:
            items = [
                structs.replace(each, body=redaction.of_record(each.body)) if isinstance(each, Record) else each
                for each in items
            ]
        give_way()
        items = prepare(items)
        records = {each.key: each for each in reversed(items) if isinstance(each, Record)}
        return cls(items, contents, {key: contents.read(record) for key, record in giving_way(records.items())})

    @property
    def trace_ids(self) -> list[str]:
        return list(dict.fromkeys(trace_of(each[0]) for each in reversed(self.facts.values())))

    def store(self, project_id: int, sender: Sender, delay: int, *, may_refuse: bool = True) -> Receipt:
        """Unless their traces have been inferred after `delay`, any server will do so."""
        work = partial(self._store_piece, sender, delay)
        return writer.submit_in_pieces(project_id, work, self.items, Receipt.joined, may_refuse).result()

    def _store_piece(
        self, sender: Sender, delay: int, project_state: StoredProjectState, items: Sequence[Item]
    ) -> Receipt:
        now = clock.now()
        project_id, records = project_state.project_id, [each for each in items if isinstance(each, Record)]
        trace_ids = {trace_of(self.facts[each.key][0]) for each in records}
        known = traces.load(project_id, trace_ids)
        new = trace_ids.difference(known)
        old = {group for (group,) in sql.select(RecordRow, "DISTINCT group_key", project_id, "group_key", new)}

        def note(fresh: list[Record], record_store: RecordStore) -> Inferred:
            facts: dict[str, list[SpanFacts]] = {}
            for record in fresh:
                trace_id = trace_of(self.facts[record.key][0])
                facts.setdefault(trace_id, []).extend(self.facts[record.key])
                trace = known.setdefault(trace_id, Trace(trace_id, trace_id, facts_version=FACTS_VERSION))
                if record.group not in (None, record.body["traceId"]):
                    trace.group = record.group or trace_id
            for trace_id, added in facts.items():
                trace = known[trace_id]
                if trace_id in old:
                    trace.facts_version, trace.has_old_events = 0, True
                trace.facts, trace.version = trace.facts + len(added), trace.version + 1
                trace.sender, trace.heard, trace.silence, trace.silent_at = sender, now, None, None
                trace.due = min(trace.due or now + delay, now + delay)
                self.added[trace_id] = self.added.get(trace_id, (0, 0))[0] + len(added), trace.facts
            traces.add_facts(project_id, facts)
            traces.save(project_id, (known[each] for each in facts))
            return {}

        outcomes = iter(take_records(project_state, records, note, sender, now, limits(), None))
        receipt = Receipt()
        for index, item in enumerate(items):
            receipt.count(index, item if isinstance(item, Refused) else next(outcomes))
        if receipt.refused:
            note_refusals(project_id, receipt.refused, items, sender, now)
        return receipt
