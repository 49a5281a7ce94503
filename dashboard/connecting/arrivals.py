"""The latest spans of a project, and what they lack."""

from typing import Literal, NamedTuple

from django.db.models import Q

from dashboard.connecting.frameworks import FRAMEWORKS, Framework
from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts
from handoffs.models import PacketRow, Project, RunRow, TraceRunRow
from handoffs.protocol.runs import Run
from handoffs.store.traces import load_facts

_FROM_SPANS = Q(tags="otlp")
WITHOUT_AGENT = _FROM_SPANS & Q(packets=0, waiting=0)
"""The runs that are traces with no agent, such as a web server's other requests."""

_RUNS_EXAMINED, _TRACES_EXAMINED, _NAMED = 200, 10, 4


class Arrival(NamedTuple):
    run: Run
    names: list[str]
    """Of some of its agents or, if it has none, of its spans."""
    lacks: Literal["agent", "content"] | None
    has_calls: bool = False
    framework: Framework = FRAMEWORKS["other"]


def latest_arrival(project: Project, since: int = 0) -> Arrival | None:
    """The latest run from spans, preferring one with agents: an app also traces much that is no agent's."""
    recent = RunRow.objects.filter(project=project, updated__gte=since).order_by("-updated")[:_RUNS_EXAMINED]
    traced = RunRow.objects.filter(_FROM_SPANS, pk__in=list(recent.values_list("pk", flat=True))).order_by("-updated")
    row = traced.filter(packets__gt=0).first() or traced.first()
    if row is None:
        return None
    rows = PacketRow.objects.filter(project=project, run_id=row.run_id).order_by("pk")[:20]
    packets = [each.packet.terms for each in rows if each.packet.terms]
    agents = list(dict.fromkeys(each.target for each in rows if each.target))[:_NAMED]
    if any(each.payload_recorded for each in packets):
        return Arrival(row.run, agents, None)

    links = TraceRunRow.objects.filter(project=project, run_id=row.run_id)[:_TRACES_EXAMINED]
    # A run that is no conversation has the id of its one trace.
    traces = load_facts(project.pk, [link.trace_id for link in links] or [row.run_id])
    spans = [each for trace in traces.values() for each in trace]
    if not row.packets:
        names = list(dict.fromkeys(each.name for each in spans if each.name))[:_NAMED]
        return Arrival(row.run, names, "agent", any(each.kind is Kind.MODEL for each in spans))
    working = [each for each in spans if each.kind in (Kind.AGENT, Kind.MODEL) and each.ending is Ending.DONE]
    if not working or any(map(_has_content, spans)):
        return Arrival(row.run, agents, None)
    known = (FRAMEWORKS[each.framework] for each in working if each.framework in FRAMEWORKS)
    return Arrival(row.run, agents, "content", framework=next(known, FRAMEWORKS["other"]))


def _has_content(span: SpanFacts) -> bool:
    return span.kind is not Kind.TOOL and bool(span.input or span.output or span.request or span.task)
