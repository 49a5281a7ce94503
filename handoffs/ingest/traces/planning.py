"""Inferring traces from their stored facts, and working out how their events differ from those in the log."""

import logging
from bisect import bisect_left, insort
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from heapq import heappop, heappush
from typing import NamedTuple

import msgspec
from more_itertools import chunked

from handoffs.formats.otlp.contents import Contents
from handoffs.formats.otlp.inference import Earlier, Inference, Planned, infer
from handoffs.formats.otlp.span_facts import SpanFacts, digest
from handoffs.models import RunRow
from handoffs.protocol.deadlines import SLOW
from handoffs.protocol.events import Event, read_inferred
from handoffs.protocol.refusals import Limits, Refused
from handoffs.store import priority, sql, traces
from handoffs.store.traces import Link, Trace

logger = logging.getLogger(__name__)

NOTHING_LEFT = msgspec.msgpack.encode(Earlier())
_INFERRED = {"inferred": True}
"""Shared, as admission replaces an event's stamps and never changes them."""
_MOST_FOLLOWERS = 200
_COMPARED_AT_ONCE = 10


class Stored(NamedTuple):
    """An inferred event in the log."""

    id: str
    seq: int
    type: str
    run: str
    packet: str | None


@dataclass
class Plan:
    trace: Trace
    """As it was before its facts were read."""
    inference: Inference | None
    """None if its spans could not be made sense of. Its events then stay as they are."""
    links: list[Link] = field(default_factory=list)
    old_links: list[Link] = field(default_factory=list)
    added: list[Planned] = field(default_factory=list)
    removed: list[Stored] = field(default_factory=list)

    def event(self, planned: Planned, contents: Contents, limits: Limits) -> Event | None:
        """One whose payload is over a limit goes without it, as the handoff still happened."""
        for with_data in (True, False):
            try:
                event = read_inferred(planned.filled(contents, with_data=with_data), planned.at // 1000, limits)
            except Refused:
                continue
            return self.as_own(event)
        logger.warning("An event %s of the trace %s is over a limit", planned.kind, self.trace.id)
        return None

    def as_own(self, event: Event) -> Event:
        event.basis, event.stamps = self._basis, _INFERRED
        return event

    @cached_property
    def _basis(self) -> str:
        return traces.basis_of(self.trace.id)


class Planner:
    def __init__(self, project_id: int, contents: Contents) -> None:
        self._project_id, self._contents = project_id, contents
        self._planned: set[str] = set()
        self._links: dict[str, list[Link]] = {}
        """Those planned here, by run and in order."""
        self._is_stored: dict[str, bool] = {}
        self._queue: list[tuple[int, str]] = []
        self._waiting: dict[str, tuple[Trace, list[SpanFacts], list[Link]]] = {}

    def plan(self, due: Collection[Trace]) -> Iterator[Plan]:
        """In order of their start, with any later traces of their conversations that they change."""
        self._enqueue(due)
        for plans in chunked(self._inferred(len(due) + _MOST_FOLLOWERS), _COMPARED_AT_ONCE):
            self._compare_with_log(plans)
            yield from plans

    def plan_ahead(self, expected: list[Trace], coming: Mapping[str, list[bytes]]) -> list[Plan]:
        """For traces as they will be once these facts are stored too, and for no others."""
        self._enqueue([each for each in expected if each.id not in self._planned], coming)
        plans = list(self._inferred(0))
        self._compare_with_log(plans)
        return plans

    def _inferred(self, most: int) -> Iterator[Plan]:
        while self._queue:
            priority.give_way()
            trace, facts, old_links = self._waiting.pop(heappop(self._queue)[1])
            plan = Plan(trace, None, old_links=old_links)
            self._planned.add(trace.id)
            self._infer(plan, facts)
            if len(self._planned) + len(self._waiting) < most and (followers := self._followers(plan)):
                self._enqueue(traces.load(self._project_id, followers).values())
            yield plan

    def _enqueue(self, due: Collection[Trace], coming: Mapping[str, list[bytes]] = {}) -> None:
        ids = [each.id for each in due if each.facts != len(coming.get(each.id, ()))]
        facts, links = traces.load_facts(self._project_id, ids), dict[str, list[Link]]()
        for trace in due if coming else ():
            facts.setdefault(trace.id, []).extend(map(traces.unpack_facts, coming[trace.id]))
        for link in traces.links_of(self._project_id, [each.id for each in due if each.revision]):
            links.setdefault(link.trace_id, []).append(link)
        runs = {each.conversation for found in facts.values() for each in found if each.conversation}
        unknown = runs.difference(self._is_stored)
        self._is_stored |= dict.fromkeys(unknown, False)
        self._is_stored |= {run: True for (run,) in sql.select(RunRow, "run_id", self._project_id, "run_id", unknown)}
        for trace in due:
            self._waiting[trace.id] = trace, facts.get(trace.id, []), links.get(trace.id, [])
            heappush(self._queue, (min((each.start for each in facts.get(trace.id, ())), default=0), trace.id))

    def _infer(self, plan: Plan, facts: list[SpanFacts]) -> None:
        trace, given = plan.trace, dict[str, bytes]()

        def earlier(run_id: str, start: int) -> Earlier:
            before = self._before(run_id, (start, trace.id))
            given[run_id] = before.left if before else NOTHING_LEFT
            return traces.EARLIER.decode(given[run_id])

        try:
            plan.inference = infer(trace.id, facts, self._contents, earlier, trace.silence, trace.known)
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
            logger.exception("The trace %s could not be inferred", trace.id)
            plan.links = plan.old_links
        else:
            plan.links = [
                Link(run_id, trace.id, start, digest(given[run_id]), msgspec.msgpack.encode(left))
                for run_id, (start, left) in plan.inference.runs.items()
                if left is not None
            ]
        for link in plan.links:
            insort(self._links.setdefault(link.run_id, []), link, key=lambda each: each.order)

    def _before(self, run_id: str, order: tuple[int, str]) -> Link | None:
        planned = self._links.get(run_id, [])
        index = bisect_left(planned, order, key=lambda each: each.order)
        found = planned[index - 1] if index else None
        stored = self._stored(run_id, order, later=False)
        while stored and stored.trace_id in self._planned and not (found and found.order >= stored.order):
            stored = self._stored(run_id, stored.order, later=False)
        return max(filter(None, (found, stored)), key=lambda each: each.order, default=None)

    def _stored(self, run_id: str, order: tuple[int, str], later: bool) -> Link | None:
        if not self._is_stored.get(run_id, True):
            return None
        return traces.neighbour(self._project_id, run_id, order, later=later)

    def _followers(self, plan: Plan) -> set[str]:
        found = ((link, self._stored(link.run_id, link.order, later=True)) for link in plan.links)
        changed = {after.trace_id for link, after in found if after and after.given != digest(link.left)}
        return changed.difference(self._planned, self._waiting)

    def _compare_with_log(self, made: list[Plan]) -> None:
        plans = {plan.trace.id: (plan, plan.inference) for plan in made if plan.inference}
        bases = {traces.basis_of(key): key for key, (plan, _) in plans.items() if plan.trace.revision}
        old = [key for key, (plan, _) in plans.items() if plan.trace.has_old_events]
        bases |= traces.old_bases(self._project_id, old)
        stored: dict[str, dict[str, Stored]] = {}
        columns = "basis, event_id, seq, type, run_id, packet_id"
        for basis, *row in sql.events_by_basis(columns, self._project_id, bases):
            stored.setdefault(bases[basis], {})[row[0]] = Stored(*row)
        for key, (plan, inference) in plans.items():
            planned, known = {each.id: each for each in inference.events}, stored.get(key, {})
            plan.added = [each for id, each in planned.items() if id not in known]
            # Transom's note that work is slow stays for as long as the packet that it was written for.
            kept = {each.packet for id, each in known.items() if each.type == "packet.created" and id in planned}
            unplanned = (each for id, each in known.items() if id not in planned)
            plan.removed = [each for each in unplanned if each.type != SLOW or each.packet not in kept]
