"""The Claude Agent SDK, as OpenInference traces it. It has no model spans, and a subagent's span says nothing."""

from handoffs.formats.otlp import messages
from handoffs.formats.otlp.frameworks import openinference
from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts, content, identifier, transfer
from handoffs.formats.otlp.span_tree import SpanTree
from handoffs.formats.otlp.spans import Span, amount, mapping, string
from handoffs.protocol.json_values import Json


def recognises(span: Span) -> bool:
    return span.scope.endswith("instrumentation.claude_agent_sdk")


def read(span: Span) -> SpanFacts:
    facts = openinference.read(span)
    if facts.kind is Kind.AGENT:
        facts.output = content(span.text("output.value")) or facts.output
        facts.notes["subagent"] = span.name.rpartition(".")[2] in ("Agent", "Task", "Subagent")
    elif facts.kind is Kind.TOOL and facts.name in ("Agent", "Task"):
        arguments, result = (mapping(each and each.data) for each in (facts.input, facts.output))
        name = string(arguments.get("subagent_type")) or string(result.get("agentType")) or "general-purpose"
        if f"'{name}' not found" in (facts.error or ""):
            facts.transfers = [transfer(name, facts.input)]
            facts.transfers[0].refused = facts.transfers[0].delegates = True
            return facts
        facts.delegate, facts.usage = identifier(name), _usage(mapping(result.get("usage")))
        facts.notes = {"background": result.get("status") == "async_launched"}
        facts.notes["model"] = identifier(string(result.get("resolvedModel")))
        if said := messages.answer([{"content": result.get("content")}]):
            facts.output = content(said)
    return facts


def arrange(tree: SpanTree) -> None:
    """The tool call gives a subagent its name, its result and its end. One in the background outlives the call."""
    subagents = [each for each in tree.of("claude_agent_sdk", Kind.AGENT) if each.notes["subagent"]]
    calls = [each for each in tree.of("claude_agent_sdk", Kind.TOOL) if each.delegate]
    unclaimed = [each for each in subagents if (above := tree.get(each.parent)) is None or above.kind is not Kind.TOOL]
    for call in calls:
        inside = [each for each in tree.children(call.id) if each.kind is Kind.AGENT]
        if call.notes["background"] and unclaimed:
            tree.move(running := unclaimed.pop(0), call.id)
            running.name, running.start = call.delegate, max(running.start, call.start)
        for each in inside:
            each.kind = Kind.OTHER if not call.notes["background"] else each.kind
            each.name = call.delegate
        if call.notes["background"]:
            call.output = None
    for each in unclaimed:
        if each.ending is Ending.OPEN or tree.get(each.parent) is None:
            each.kind = Kind.OTHER


def _usage(stated: Json) -> dict[str, float]:
    """Anthropic counts cached tokens apart from the other input."""
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    fresh, output, read, written = (amount(stated.get(name)) or 0 for name in names)
    counts = {"inputTokens": fresh + read + written, "outputTokens": output}
    return counts | {"cacheReadTokens": read, "cacheWriteTokens": written} if stated else {}
