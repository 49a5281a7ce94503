"""From the spans of one request to the events that they add or change."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b

import msgspec

from handoffs.formats.otlp import telling
from handoffs.formats.otlp.gathering import Gathering
from handoffs.formats.otlp.notes import Deed, Notes, Spell, Trace, trace_key
from handoffs.formats.otlp.placing import Placing
from handoffs.formats.otlp.readings import digest
from handoffs.formats.otlp.spans import Span
from handoffs.formats.records import Inferred, Record, RecordStore


def infer(fresh: list[Record], record_store: RecordStore) -> Inferred:
    """The result is the same for any split of the spans into calls, in any order. Each span must come only once."""
    notes = Notes(record_store)
    placing = Placing(notes)
    Gathering(record_store, notes, placing).add([Span.of(record) for record in fresh])
    placing.run()

    inferred: Inferred = {_basis(key): [] for key in sorted(placing.retracted)}

    def tell(key: str, note: Trace | Spell | Deed, told: Iterator[telling.Event]) -> None:
        events = list(told)
        fingerprint = blake2b(msgspec.json.encode(events), digest_size=8).hexdigest() if events else ""
        if fingerprint != note.told:
            note.told = fingerprint
            notes.put(key, note)
            name = digest(key)
            for event in events:
                subject: str = event["packetId"] if "packetId" in event else event.get("actor", "")
                event["eventId"] = f"otel-{name}-{event['event']}-{subject[-20:]}"
            inferred[_basis(key)] = events

    for trace_id in sorted(placing.traces):
        trace = notes.trace(trace_id)
        tell(trace_key(trace_id), trace, telling.of_trace(trace_id, trace))
    spells = [(spell.start, spell.key, spell) for key in placing.spells if (spell := notes.spell(key))]
    deeds = [(deed.act.start, deed.key, deed) for key in placing.deeds if (deed := notes.deed(key))]
    changed: list[tuple[int, str, Spell | Deed]] = [*spells, *deeds]
    for _, key, note in sorted(changed, key=lambda each: each[:2]):
        tell(key, note, telling.of_spell(notes, note) if isinstance(note, Spell) else telling.of_deed(notes, note))
    notes.save()
    return inferred


def runs_of(records: Iterable[Record], record_store: RecordStore) -> list[str]:
    """The runs that the traces of these stored spans are in now."""
    traces = runs_by_trace(dict.fromkeys(record.body["traceId"] for record in records), record_store)
    return list(dict.fromkeys(run for runs in traces.values() for run in runs))


def runs_by_trace(trace_ids: Iterable[str], record_store: RecordStore) -> dict[str, list[str]]:
    keys = {trace_id: trace_key(trace_id) for trace_id in trace_ids}
    notes = Notes(record_store)
    notes.meet(set(keys))
    notes.fetch(list(keys.values()))
    traces = ((trace_id, notes.get(key, Trace)) for trace_id, key in keys.items())
    return {id: list(trace.runs) or [id] for id, trace in traces if trace and (trace.runs or trace.outermost)}


def _basis(key: str) -> str:
    # A basis that is a record's key would cost that span its place if one of its events were refused.
    return f"span {key}"
