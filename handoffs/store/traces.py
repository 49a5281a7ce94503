"""What is kept beside the spans of each trace, so that inferring it need not read them. All of it can be made again."""

from collections.abc import Collection, Iterable, Mapping
from operator import itemgetter
from typing import Literal

import msgspec
from django.db.models import Q
from more_itertools import map_reduce
from msgspec import Struct

from handoffs.formats.otlp.inference import Earlier
from handoffs.formats.otlp.span_facts import SpanFacts
from handoffs.models import EventRow, FactsRow, NoteRow, TraceRow, TraceRunRow
from handoffs.protocol.events import TRANSOM, Sender
from handoffs.store import sql

NO_FACTS = 0
"""As a trace's `facts_version`. Its spans are read again before it is inferred."""


class Trace(Struct, omit_defaults=True):
    id: str
    group: str
    """That of its records. If they belong to a conversation, it is deleted with that."""
    sender: Sender = TRANSOM
    facts: int = 0
    facts_version: int = NO_FACTS
    version: int = 0
    """Counts what calls for an inference: more spans, silence, or a change in the trace before."""
    inferred: int = 0
    """The version that its events are from."""
    revision: int = 0
    """Counts the writes to its events, so that of two inferences at once only one is applied."""
    heard: int = 0
    silence: str | None = None
    silence_limit: int = 0
    was_waiting: bool = False
    """It would have been silent, but a person was being waited for."""
    is_in_team: bool = False
    has_old_events: bool = False
    """The first release's engine inferred them."""
    known: dict[str, bool] = {}
    due: int | None = None
    silent_at: int | None = None

    def gain(self, facts: int, sender: Sender) -> None:
        self.facts, self.version = self.facts + facts, self.version + 1
        self.sender, self.silence, self.silent_at = sender, None, None


class Link(Struct):
    """A trace's part in a conversation."""

    run_id: str
    trace_id: str
    start: int
    given: str
    """Stands for what the trace before had left when this one was inferred."""
    left: bytes

    @property
    def order(self) -> tuple[int, str]:
        return self.start, self.trace_id


_TRACE = msgspec.json.Decoder(Trace)
_FACTS = msgspec.msgpack.Decoder(list[SpanFacts])
pack_facts = msgspec.msgpack.Encoder().encode
unpack_facts = msgspec.msgpack.Decoder(SpanFacts).decode
EARLIER = msgspec.msgpack.Decoder(Earlier)
_LINK = "run_id, trace_id, start, given, left_over"


def basis_of(trace_id: str) -> str:
    return f"trace {trace_id}"


def load(project_id: int, trace_ids: Collection[str]) -> dict[str, Trace]:
    traces = {}
    for state, silent_at in sql.select(TraceRow, "state, silent_at", project_id, "trace_id", trace_ids):
        trace = _TRACE.decode(state)
        # A heartbeat moves the column alone.
        traces[trace.id], trace.silent_at = trace, silent_at
    return traces


def save(project_id: int, traces: Iterable[Trace]) -> None:
    """The caller holds the project's lock."""
    rows = [
        (project_id, each.id, each.group, each.heard, each.due, each.silent_at, msgspec.json.encode(each).decode())
        for each in traces
    ]
    sql.upsert(TraceRow, "trace_id", "group_key, heard, due, silent_at, state", rows)


def passed(column: Literal["due", "silent_at"], now: int, most: int) -> dict[int, list[str]]:
    """By project, the traces whose time in this column passed first."""
    if not sql.any_passed(TraceRow, column, now):
        return {}
    rows = TraceRow.objects.filter(**{f"{column}__lte": now}).order_by(column).values_list("project_id", "trace_id")
    return map_reduce(rows[:most], itemgetter(0), itemgetter(1))


def load_facts(project_id: int, trace_ids: Collection[str]) -> dict[str, list[SpanFacts]]:
    facts: dict[str, list[SpanFacts]] = {}
    for trace_id, body in sql.select(FactsRow, "trace_id, body", project_id, "trace_id", trace_ids):
        facts.setdefault(trace_id, []).extend(_FACTS.decode(body))
    return facts


def add_facts(project_id: int, facts: Mapping[str, list[bytes]]) -> None:
    """Takes each as `pack_facts` gives it."""
    rows = [(project_id, key, msgspec.msgpack.encode([*map(msgspec.Raw, each)])) for key, each in facts.items()]
    sql.insert(FactsRow, "trace_id, body", rows)


def links_of(project_id: int, trace_ids: Collection[str]) -> list[Link]:
    return [_link(row) for row in sql.select(TraceRunRow, _LINK, project_id, "trace_id", trace_ids)]


def neighbour(project_id: int, run_id: str, order: tuple[int, str], *, later: bool) -> Link | None:
    """The run's nearest other trace before or after a start and a trace id."""
    start, trace_id = order
    side, sign = ("gt", "") if later else ("lt", "-")
    beyond = Q(**{f"start__{side}": start}) | Q(**{f"trace_id__{side}": trace_id})
    rows = TraceRunRow.objects.filter(beyond, project_id=project_id, run_id=run_id, **{f"start__{side}e": start})
    found = rows.exclude(trace_id=trace_id).order_by(f"{sign}start", f"{sign}trace_id")
    return next((_link(row) for row in found.values_list(*_LINK.split(", "))[:1]), None)


def replace_links(project_id: int, trace_ids: Collection[str], links: list[Link]) -> None:
    sql.delete(TraceRunRow, project_id, "trace_id", trace_ids)
    sql.insert(TraceRunRow, _LINK, [(project_id, *msgspec.structs.astuple(each)) for each in links])


def old_bases(project_id: int, trace_ids: Collection[str]) -> dict[str, str]:
    """The bases of the events that the first release inferred, each with its trace. Its notes name them."""
    notes = sql.select(NoteRow, "key, family", project_id, "family", trace_ids)
    return {f"span {key}": trace_id for key, trace_id in notes}


def traces_in(project_id: int, run_ids: Collection[str]) -> set[str]:
    """Those from which any release inferred events in these runs."""
    bases = {basis for (basis,) in sql.select(EventRow, "DISTINCT basis", project_id, "run_id", run_ids) if basis}
    return set(filter(None, map(named_by, bases)))


def named_by(basis: str) -> str | None:
    return basis.partition(" ")[2].partition("/")[0] if basis.startswith(("trace ", "span ")) else None


def runs_of(project_id: int, trace_ids: Collection[str]) -> dict[str, list[str]]:
    """The runs that each of these traces has events in."""
    bases = {basis_of(each): each for each in trace_ids} | old_bases(project_id, trace_ids)
    runs: dict[str, list[str]] = {}
    for basis, run_id in sql.events_by_basis("DISTINCT basis, run_id", project_id, bases):
        runs.setdefault(bases[basis], []).append(run_id)
    return runs


def forget(project_id: int, groups: Collection[str]) -> None:
    """`groups` are traces, or the groups of conversations."""
    trace_ids = {*groups, *(each for (each,) in sql.select(TraceRow, "trace_id", project_id, "group_key", groups))}
    for table in (TraceRow, FactsRow, TraceRunRow):
        sql.delete(table, project_id, "trace_id", trace_ids)


def _link(row: tuple[str, str, int, str, bytes]) -> Link:
    return Link(*row[:4], bytes(row[4]))
