"""Inference: a pure function from the facts of one trace, and a little from the traces before it, to events.

`nesting` mends the tree of spans. `turns` finds each time that an agent had control, `sources` and `steps` find who
had it before, and `packets` says what was passed. `runs` joins that to earlier traces, and `run_events` writes it down.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain

from handoffs.formats.otlp import frameworks
from handoffs.formats.otlp.contents import Contents
from handoffs.formats.otlp.inference import nesting
from handoffs.formats.otlp.inference.data_flow import DataFlow
from handoffs.formats.otlp.inference.earlier import Earlier
from handoffs.formats.otlp.inference.events import Planned
from handoffs.formats.otlp.inference.run_events import RunEvents
from handoffs.formats.otlp.inference.runs import RunPart, Trace, start_of
from handoffs.formats.otlp.inference.turns import Packet, Turn, find_turns
from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts
from handoffs.formats.otlp.span_tree import SpanTree
from handoffs.protocol.runs import NEVER_ENDED

__all__ = ["Earlier", "Inference", "Packet", "Planned", "infer"]

_LONGEST_SKEW = 120 * 10**9
_MOST_SKEWS = 12


@dataclass
class Inference:
    events: list[Planned] = field(default_factory=list)
    packets: list[Packet] = field(default_factory=list)
    """Those that its agents worked on or sent."""
    runs: dict[str, tuple[int, Earlier | None]] = field(default_factory=dict)
    """When its part of each run starts, and what that leaves for the run's next trace."""
    is_open: bool = False
    """More spans are expected, so silence would mean something."""
    is_in_team: bool = False
    """What it leaves open may be taken up in another trace."""
    is_watched: bool = False
    known: dict[str, bool] = field(default_factory=dict)


def infer(
    trace_id: str,
    facts: Iterable[SpanFacts],
    contents: Contents,
    earlier: Callable[[str, int], Earlier],
    silence: str | None = None,
    known: dict[str, bool] | None = None,
) -> Inference:
    """The result depends on which facts there are, and not on their order. They are changed.

    `earlier` gives what the traces of a run that start before a time have left. With `silence`, the trace is over for
    that reason. `known` is from the last inference of this trace, and only saves reading spans.
    """
    tree = SpanTree(facts)
    is_watched = any(each.watched for each in tree)
    frameworks.arrange(tree)
    nesting.mend(tree)
    data = DataFlow(contents, known or {})
    for _ in range(_MOST_SKEWS):
        turns, turn_of = find_turns(trace_id, tree)
        parts = _parts(_trace(trace_id, tree, turn_of, data, silence), turns, earlier)
        if not _correct_a_clock(tree, turns):
            break
    inference = Inference(is_watched=is_watched, known=data.known)
    for part in parts:
        told = RunEvents(part)
        inference.events += told.events
        inference.runs[part.id] = part.start, None if part.id == trace_id else part.leaves()
        inference.is_open |= told.is_open
        inference.is_in_team |= told.is_in_team
    sent = (offer.packet for turn in turns for offer in turn.offers if offer.packet)
    inference.packets = list({each.id: each for each in [*(p for turn in turns for p in turn.packets), *sent]}.values())
    if not parts:
        _without_agents(_trace(trace_id, tree, turn_of, data, silence), inference)
    for turn in chain(turns, *(part.recalled for part in parts)):
        turn.unlink()
    return inference


def _trace(trace_id: str, tree: SpanTree, turn_of: dict[str, Turn], data: DataFlow, silence: str | None) -> Trace:
    tops = tree.tops()
    roots = [each for each in tops if each.parent is None] or [each for each in tops if each.remote_parent]
    is_whole = all(each.ending is not Ending.OPEN and (each.parent is None or each.remote_parent) for each in roots)
    root = roots[0] if roots and is_whole and (roots[0].parent is None or len(roots) == len(tops)) else None
    service = next((each.service for each in tree if each.service), None)
    service = None if (service or "").startswith("unknown_service") else service
    title = next((each.title for each in tree if each.title and each.id not in turn_of), service)
    release = next((each.release for each in tree if each.release), None)
    return Trace(trace_id, tree, turn_of, data, root, max(each.end for each in tree), silence, title, release)


def _parts(trace: Trace, turns: list[Turn], earlier: Callable[[str, int], Earlier]) -> list[RunPart]:
    """A run is a conversation, or else the trace. A delegate is in its caller's, whatever it says itself."""
    parts: dict[str, tuple[list[Turn], list[SpanFacts]]] = {}
    outside = [each for each in trace.tree if each.id not in trace.turn_of]
    stated: dict[Turn | None, str] = {}
    for each in trace.tree:
        if each.conversation:
            stated.setdefault(trace.turn_of.get(each.id), each.conversation)
    tops = (turn.facts.conversation or stated.get(turn) for turn in turns if turn.owner is None)
    default = next(filter(None, tops), None) or stated.get(None) or next(iter(stated.values()), trace.id)
    for turn in turns:
        turn.run = turn.owner.run if turn.owner else turn.facts.conversation or stated.get(turn) or default
        parts.setdefault(turn.run, ([], []))[0].append(turn)
    for each in outside:
        if each.kind in (Kind.REQUEST, Kind.END) and each.conversation:
            parts.setdefault(each.conversation, ([], []))[1].append(each)
    return [
        RunPart(trace, run, *found, Earlier() if run == trace.id else earlier(run, start_of(*found)))
        for run, found in parts.items()
    ]


def _correct_a_clock(tree: SpanTree, turns: list[Turn]) -> bool:
    """A target on a host whose clock is behind seems to have run before its transfer. Move one such turn after it."""
    lost = [each for turn in turns for each in turn.offers if not each.taken and not each.transfer.refused]
    for offer in lost[:_MOST_SKEWS]:
        source = offer.source
        if source is None or source.step is not None or source.facts.team:
            continue
        beside = [turn for turn in turns if turn.owner is source.owner and turn is not source]
        comes_back = any(turn.name == source.name and turn.start > source.start for turn in beside)
        causes = set() if comes_back else _stated_causes(source)
        for turn in reversed(beside):
            is_free = not turn.continues and not any(each.offer for each in turn.sources) and turn not in causes
            is_elsewhere = (
                turn.facts.may_be_delegate or turn.facts.remote_parent or turn.facts.service != source.facts.service
            )
            if (
                turn.name == offer.transfer.target
                and is_free
                and is_elsewhere
                and 0 < offer.at - turn.start < _LONGEST_SKEW
            ):
                tree.shift(turn.facts, max(offer.at, source.end) - turn.start)
                return True
    return False


def _stated_causes(turn: Turn) -> set[Turn]:
    causes, stack = set[Turn](), [turn]
    while stack:
        fresh = {each.turn for each in stack.pop().sources if each.turn and each.offer} - causes
        causes |= fresh
        stack += fresh
    return causes


def _without_agents(trace: Trace, inference: Inference) -> None:
    """A trace with no agent in it is still a run, so that whoever sent it can see that it arrived."""
    first = next((each for each in trace.tree if not each.internal and not each.assumed), None)
    if first is None:
        return
    service = None if (first.service or "").startswith("unknown_service") else first.service
    name = ": ".join(filter(None, (service, (trace.root or first).name)))
    details = {"name": name or None, "tags": ["otlp"], "release": trace.release}
    inference.events.append(Planned("run.started", trace.id, None, None, first.start, first.record, details))
    inference.runs[trace.id] = first.start, None
    inference.is_open = not (trace.root or trace.silence)
    if not inference.is_open:
        ending = {"summary": trace.bad_ending if trace.root else f"{NEVER_ENDED}{trace.silence}."}
        inference.events.append(Planned("run.finished", trace.id, None, None, trace.end, first.record, ending))
