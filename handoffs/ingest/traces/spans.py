"""Storing spans with their facts, and noting that their traces are to be inferred."""

from collections.abc import Collection, Iterable, Sequence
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
    contents: Contents | None
    facts: dict[str, tuple[str, list[bytes]]] = field(default_factory=dict)
    """By the key of their record, the trace that they belong to and its facts as they are stored."""
    conversations: set[str] = field(default_factory=set)
    added: dict[str, tuple[int, Trace]] = field(default_factory=dict)
    """Once they are stored, how many facts each trace gained, and the trace."""

    @classmethod
    def read(cls, project_id: int, items: list[Item], contents: Contents | None = None) -> "Spans":
        redaction, contents = Redaction(settings.TRANSOM_REDACT_KEYS), contents or stored_contents(project_id)
        if redaction:
            items = [
                structs.replace(each, body=redaction.of_record(each.body)) if isinstance(each, Record) else each
                for each in items
            ]
        give_way()
        spans = cls(prepare(items), contents)
        for item in giving_way(spans.items):
            if isinstance(item, Record) and item.key not in spans.facts:
                facts = contents.read(item)
                spans.facts[item.key] = trace_of(facts[0]), [*map(traces.pack_facts, facts)]
                spans.conversations.update([each.conversation for each in facts if each.conversation])
        return spans

    @property
    def trace_ids(self) -> list[str]:
        return list({trace_id: None for trace_id, _ in self.facts.values()})

    def facts_by_trace(self, keys: Iterable[str] | None = None) -> dict[str, list[bytes]]:
        """Of the records with these keys, or of all."""
        found: dict[str, list[bytes]] = {}
        for trace_id, facts in self.facts.values() if keys is None else map(self.facts.__getitem__, keys):
            found.setdefault(trace_id, []).extend(facts)
        return found

    def store(self, project_id: int, sender: Sender, delay: int, *, may_refuse: bool = True) -> Receipt:
        """Unless their traces have been inferred after `delay`, any server will do so."""
        work = partial(self._store_piece, sender, delay)
        return writer.submit_in_pieces(project_id, work, self.items, Receipt.joined, may_refuse).result()

    def _store_piece(
        self, sender: Sender, delay: int, project_state: StoredProjectState, items: Sequence[Item]
    ) -> Receipt:
        receipt, grown, facts = self.add_piece(sender, delay, project_state, items)
        traces.add_facts(project_state.project_id, facts)
        traces.save(project_state.project_id, grown.values())
        for trace_id, trace in grown.items():
            self.added[trace_id] = self.added.get(trace_id, (0, trace))[0] + len(facts[trace_id]), trace
        return receipt

    def add_piece(
        self, sender: Sender, delay: int, project_state: StoredProjectState, items: Sequence[Item]
    ) -> tuple[Receipt, dict[str, Trace], dict[str, list[bytes]]]:
        """Also returns the traces that have grown and their new facts, which the caller must save."""
        now, facts = clock.now(), dict[str, list[bytes]]()
        project_id, records = project_state.project_id, [each for each in items if isinstance(each, Record)]
        trace_ids = {self.facts[each.key][0] for each in records}
        known = traces.load(project_id, trace_ids)
        new = trace_ids.difference(known)
        old = {group for (group,) in sql.select(RecordRow, "DISTINCT group_key", project_id, "group_key", new)}

        def note(fresh: list[Record], record_store: RecordStore) -> Inferred:
            facts.update(self.facts_by_trace([each.key for each in fresh]))
            known.update({each: Trace(each, each, facts_version=FACTS_VERSION) for each in new})
            for record in fresh:
                if record.group and not record.key.startswith(record.group):
                    known[self.facts[record.key][0]].group = record.group
            for trace_id, added in facts.items():
                trace = known[trace_id]
                if trace_id in old:
                    trace.facts_version, trace.has_old_events = traces.NO_FACTS, True
                trace.gain(len(added), sender)
                trace.heard, trace.due = now, min(trace.due or now + delay, now + delay)
            return {}

        outcomes = iter(take_records(project_state, records, note, sender, now, limits(), None))
        receipt = Receipt()
        for index, item in enumerate(items):
            receipt.count(index, item if isinstance(item, Refused) else next(outcomes))
        if receipt.refused:
            note_refusals(project_id, receipt.refused, items, sender, now)
        return receipt, {each: known[each] for each in facts}, facts
