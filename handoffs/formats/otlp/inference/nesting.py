"""Mending a trace's tree: spans that have not arrived, agents that have no span, and nesting that was lost."""

from bisect import bisect_right

from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts, assumed
from handoffs.formats.otlp.span_tree import SpanTree

SLACK = 2_000_000
"""Some SDKs round the start of a span to a millisecond."""

_CALLS = (Kind.MODEL, Kind.TOOL, Kind.STEP)
_NEARBY = 64


def mend(tree: SpanTree) -> None:
    _join_repeated_model_calls(tree)
    _add_delegates(tree)
    _add_running_agents(tree)
    _nest_by_time(tree)
    for facts in tree:
        # A delegate on a host whose clock is behind seems to start before it was called.
        above = tree.get(facts.parent)
        if above and not above.assumed and not facts.assumed and facts.start < above.start - SLACK:
            tree.shift(facts, above.start - facts.start)


def _join_repeated_model_calls(tree: SpanTree) -> None:
    """A framework and the model's SDK may both trace one call, one inside the other or side by side."""
    calls = [each for each in tree if each.kind is Kind.MODEL]
    inside: dict[str, list[SpanFacts]] = {}
    for before, call in zip([None, *calls], calls, strict=False):
        outer = tree.above(call, Kind.MODEL, Kind.TOOL, Kind.AGENT)
        if outer and outer.kind is Kind.MODEL:
            inside.setdefault(outer.id, []).append(call)
        elif before and before.framework != call.framework and call.end <= before.end and _used(before) == _used(call):
            call.kind = Kind.OTHER if call.usage else call.kind
    for outer in reversed(calls):
        match inside.get(outer.id, []):
            case [inner] if inner.kind is Kind.MODEL:
                inner.kind, outer.usage, outer.agent = Kind.OTHER, outer.usage | inner.usage, outer.agent or inner.agent
                outer.name, outer.provider = inner.name or outer.name, inner.provider or outer.provider
                outer.request, outer.output = outer.request or inner.request, outer.output or inner.output
            case [_, *_]:
                outer.kind = Kind.OTHER


def _used(call: SpanFacts) -> list[float | None]:
    return [call.usage.get(side) for side in ("inputTokens", "outputTokens")]


def _add_delegates(tree: SpanTree) -> None:
    for call in tree:
        if call.delegate and not any(each.kind is Kind.AGENT for each in tree.below(call, Kind.AGENT, Kind.TOOL)):
            inside = tree.children(call.id)
            agent = tree.add(assumed(call, f"{call.id} delegate", Kind.AGENT, call.delegate, call.id))
            agent.ending, agent.error, agent.output = call.ending, call.error, call.output
            agent.usage, agent.notes = call.usage, {"model": call.notes.get("model"), "stands in": True}
            for each in inside:
                tree.move(each, agent.id)


def _add_running_agents(tree: SpanTree) -> None:
    """A span arrives when it ends, so the calls of an agent come before the agent does."""
    orphans = tree.orphans()
    if not orphans:
        return
    agents = [each for each in tree if each.kind is Kind.AGENT]
    last_start = {each.name: each.start for each in agents}
    running = {each.name: each for each in agents if each.ending is Ending.OPEN}
    transfers = [(facts.start, each.target) for facts in tree for each in facts.transfers if not each.tentative]
    at, target = max(transfers, key=lambda each: each[0], default=(0, None))
    for facts in orphans:
        if facts.kind in (Kind.AGENT, Kind.GROUP) or not facts.parent or tree.get(facts.parent):
            continue
        name = facts.agent or next((each.agent for each in tree.children(facts.id) if each.agent), None)
        if name is None and facts.kind in _CALLS and facts.start > at > last_start.get(target, 0):
            name = target
        if name is None:
            continue
        if around := _around(agents, facts, name):
            tree.move(facts, around.id)
        elif name in running:
            tree.move(facts, running[name].id)
        else:
            running[name] = tree.add(assumed(facts, facts.parent, Kind.AGENT, name, f"above {facts.parent}"))
    targets = {name for _, name in transfers}
    started = sorted(running.values(), key=lambda each: each.start)
    for facts in tree.orphans():
        if facts.kind is Kind.AGENT and not facts.attempt_of and facts.name not in targets:
            callers = [each for each in started if each.start < facts.start and each.name != facts.name]
            if callers and callers[-1].assumed:
                tree.move(facts, callers[-1].id)


def _around(agents: list[SpanFacts], facts: SpanFacts, name: str) -> SpanFacts | None:
    index = bisect_right(agents, facts.start, key=lambda each: each.start)
    nearby = reversed(agents[max(0, index - _NEARBY) : index])
    return next((each for each in nearby if each.name == name and facts.end <= each.end and not each.assumed), None)


def _nest_by_time(tree: SpanTree) -> None:
    """An agent that ran wholly within another agent's tool call is that call's delegate."""
    agents = [each for each in tree if each.may_be_delegate and each.ending is not Ending.OPEN]
    calls = [each for each in tree if each.kind is Kind.TOOL and not each.transfers] if agents else []
    for agent in agents:
        above = tree.above(agent, Kind.TOOL, Kind.AGENT)
        if above and above.kind is Kind.TOOL:
            continue
        index = bisect_right(calls, agent.start, key=lambda each: each.start)
        around = [
            call
            for call in calls[max(0, index - _NEARBY) : index]
            if agent.end <= call.end
            and call.delegate in (None, agent.name)
            and (owner := tree.above(call, Kind.AGENT)) is not None
            and owner is not agent
            and above in (None, owner)
        ]
        if around:
            first_call = next((each for each in tree.below(agent) if each.kind is Kind.MODEL), agent)
            request = agent.request or first_call.request
            call = max(around, key=lambda call: _fit(tree, call, agent, request.digest if request else None))
            for each in tree.children(call.id):
                if each.notes.get("stands in"):
                    each.kind = Kind.OTHER
            tree.move(agent, call.id)


def _fit(tree: SpanTree, call: SpanFacts, agent: SpanFacts, request: str | None) -> tuple[bool, bool, bool, int]:
    """Of calls that overlap, it is the one that asked for it, or else a free one that fits it most closely."""
    asked = call.task is not None and call.task.digest == request
    return asked, call.delegate == agent.name, not tree.children(call.id), call.start - call.end
