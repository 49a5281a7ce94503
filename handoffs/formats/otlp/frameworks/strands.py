"""Strands Agents. By default what is said is in the events of its spans."""

import re

from handoffs.formats.otlp import messages
from handoffs.formats.otlp.frameworks import genai
from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts, facts_of, identifier, transfer, value, words
from handoffs.formats.otlp.span_tree import SpanTree
from handoffs.formats.otlp.spans import Span, mapping
from handoffs.protocol.json_values import Json, dump

_SOURCE = re.compile(r"^From (.{1,200}):$", re.MULTILINE)
_TASK = re.compile(r"(?:^Original Task: |^User Request: )(.+?)(?:\n\n|\Z)", re.MULTILINE | re.DOTALL)


def recognises(span: Span) -> bool:
    return span.scope.startswith("strands") or span.attributes.get("gen_ai.system") == "strands-agents"


def read(span: Span) -> SpanFacts:
    operation = span.text("gen_ai.operation.name")
    if operation == "execute_tool":
        return _tool(span)
    if operation in ("invoke_graph", "invoke_swarm"):
        facts = facts_of(span, Kind.GROUP, operation.removeprefix("invoke_"))
    else:
        facts = genai.read(span)
    if facts.kind in (Kind.GROUP, Kind.AGENT):
        # An agent's usage is that of its whole life, and its calls have their own.
        facts.usage = {}
        said = messages.last_request(messages.inputs(span)) or ""
        facts.sources = list(filter(None, map(identifier, _SOURCE.findall(said.partition("Inputs from previous")[2]))))
        facts.request, facts.input = words(found[1] if (found := _TASK.search(said)) else said), value(said or None)
    facts.provider = None
    return facts


def arrange(tree: SpanTree) -> None:
    """A swarm or a graph that is a node of a graph is known only by what the next node calls it."""
    for inner in tree.of("strands", Kind.GROUP):
        outer = tree.get(inner.parent)
        if outer is None or outer.kind is not Kind.GROUP or outer.framework != "strands":
            continue
        nodes = tree.children(outer.id)
        names = {each.name for each in nodes}
        unknown = (name for each in nodes if each.start >= inner.end for name in each.sources if name not in names)
        node = SpanFacts(f"{inner.id} node", inner.start, inner.end, inner.record, outer.id, Kind.AGENT)
        node.name, node.sources, node.input = next(unknown, inner.name), inner.sources, inner.input
        node.ending, node.error, node.conversation = inner.ending, inner.error, inner.conversation
        inner.request = None
        tree.move(inner, tree.add(node).id)


def _tool(span: Span) -> SpanFacts:
    events = {event.name: event.attributes for event in span.events}
    asked: Json = next(
        (call for each in messages.read_messages(messages.inputs(span)) for call in each.get("toolCalls", ())), {}
    )
    arguments = events.get("gen_ai.tool.message", {}).get("content") or (dump(asked["arguments"]) if asked else None)
    result = next((each["content"] for each in messages.read_messages(messages.outputs(span))), None)
    facts = genai.tool(span, arguments if isinstance(arguments, str) else None, result)
    if facts.name == "handoff_to_agent" and (target := mapping(facts.input and facts.input.data).get("agent_name")):
        refused = "not found" in (facts.error or result or "")
        if facts.ending is Ending.DONE or refused:
            facts.transfers = [transfer(target, facts.input, naming="agent_name")]
            facts.transfers[0].refused = refused
    return facts
