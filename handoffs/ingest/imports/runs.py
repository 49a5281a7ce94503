"""The runs that a file is about: finding them, naming the one that it makes, and ending them."""

from collections.abc import Iterable, Iterator
from functools import partial

from more_itertools import chunked

from handoffs import clock
from handoffs.formats import mailman, orca
from handoffs.formats.files.readers import Recording
from handoffs.formats.lenient_json import event
from handoffs.formats.records import Inferred, Record
from handoffs.formats.registry import Item
from handoffs.ingest import submit
from handoffs.ingest.inferred_events import revise
from handoffs.protocol import timestamps
from handoffs.protocol.events import Event, Sender
from handoffs.protocol.json_values import Json, fingerprint
from handoffs.protocol.packets import Packet
from handoffs.protocol.runs import Run
from handoffs.store import log
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import write

_AT_ONCE = 200
_PACKET_IDS = {mailman.FORMAT: mailman.packet_id, orca.FORMAT: orca.packet_id}


def continued(project_state: StoredProjectState, records: list[Record]) -> str | None:
    """The run that has most of these packets already, as when Mailman's trace follows the file of its packets."""
    packets = _packets(project_state, records)
    known = list(filter(None, packets))
    found = {packet.run_id for packet in known if not (packet.terms and packet.terms.task_id == packet.run_id)}
    return found.pop() if len(found) == 1 and 2 * len(known) > len(packets) else None


def holding(project_state: StoredProjectState, items: list[Item], recording: Recording) -> Iterator[str]:
    """The runs that these items are in, now that they are stored."""
    records = [item for item in items if isinstance(item, Record)]
    yield from (item.run_id for item in items if isinstance(item, Event))
    yield from (packet.run_id for packet in _packets(project_state, records) if packet)
    yield from filter(None, map(recording.run_of, records))


def conclude(project_id: int, touched: Iterable[str], recording: Recording, sender: Sender) -> list[str]:
    """Returns those of the runs that still exist."""
    kept = []
    for ids in chunked(touched, _AT_ONCE):
        kept += write(project_id, partial(_conclude, ids, recording, sender), [])
    return kept


def _conclude(run_ids: list[str], recording: Recording, sender: Sender, project_state: StoredProjectState) -> list[str]:
    inferred: Inferred = {}
    for run in map(project_state.run, run_ids):
        start, end = (f"import-{side}-{fingerprint(run.id)}" for side in ("start", "end"))
        if run.started_at is None or run.last_at is None or not run.events:
            continue
        if run.events == 1 and log.find_by_basis(project_state.project_id, [end]):
            # Later spans moved all that was in it to the conversation that it turned out to be part of.
            inferred[end] = []
            continue
        if run.id == recording.run and not run.name and run.named_at is None:
            inferred[start] = [
                _event(start, run, run.started_at, event("run.started", None, None, name=recording.name))
            ]
        if recording.is_over and (run.finish is None or run.finish.at < run.last_at):
            inferred[end] = [_event(end, run, run.last_at, event("run.finished", None, None))]
    revise(project_state, inferred, sender, clock.now(), submit.limits(), None)
    return [run_id for run_id in run_ids if project_state.run(run_id).events]


def _event(event_id: str, run: Run, at: int, said: Json) -> Json:
    return said | {"eventId": event_id, "runId": run.id, "timestamp": timestamps.iso(at)}


def _packets(project_state: StoredProjectState, records: list[Record]) -> list[Packet | None]:
    ids = dict.fromkeys(_PACKET_IDS[each.format](each) for each in records if each.format in _PACKET_IDS)
    project_state.load_packets(ids)
    return [project_state.packet(each) for each in ids]
