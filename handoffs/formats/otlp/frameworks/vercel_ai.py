"""The Vercel AI SDK. Up to version 6 it has attributes of its own, and from 7 it follows the GenAI conventions."""

from handoffs.formats.otlp import messages
from handoffs.formats.otlp.frameworks import genai
from handoffs.formats.otlp.span_facts import Kind, SpanFacts, content, facts_of, identifier, value, words
from handoffs.formats.otlp.span_tree import SpanTree
from handoffs.formats.otlp.spans import Span, mapping

_AGENTS = {"ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject"}
_USAGE = {
    "inputTokens": ("ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"),
    "outputTokens": ("ai.usage.outputTokens", "ai.usage.completionTokens"),
    "cacheReadTokens": ("ai.usage.cachedInputTokens",),
}


def recognises(span: Span) -> bool:
    return "ai.operationId" in span.attributes or span.scope in ("ai", "gen_ai")


def read(span: Span) -> SpanFacts:
    operation, name = span.text("ai.operationId") or "", span.text("ai.telemetry.functionId", "gen_ai.agent.name")
    if operation in _AGENTS:
        facts, prompt = facts_of(span, Kind.AGENT, name or operation), mapping(span.json("ai.prompt"))
        asked = prompt.get("messages") or prompt.get("prompt")
        facts.input, facts.request = value(messages.given(asked)), words(messages.last_request(asked))
        facts.output = content(span.text("ai.response.object", "ai.response.text"))
    elif operation == "ai.toolCall":
        arguments = span.text("ai.toolCall.args", "ai.toolCall.input")
        facts = genai.tool(span, arguments, span.text("ai.toolCall.result", "ai.toolCall.output"))
        facts.name, facts.agent = identifier(span.text("ai.toolCall.name")) or facts.name, identifier(name)
    elif operation.rpartition(".")[2].startswith("do"):
        facts = genai.model_call(span)
        facts.name = identifier(span.text("ai.response.model", "ai.model.id")) or facts.name
        facts.usage, facts.agent = genai.usage(span, _USAGE) | facts.usage, identifier(name)
        facts.provider = facts.provider and facts.provider.partition(".")[0]
    else:
        facts = genai.read(span)
    facts.notes["unnamed"] = name is None
    facts.conversation = facts.conversation or identifier(span.text("ai.telemetry.metadata.sessionId"))
    return facts


def arrange(tree: SpanTree) -> None:
    """A delegate with no functionId is known by the tool that runs it."""
    for agent in tree.of("vercel_ai", Kind.AGENT):
        call = tree.above(agent, Kind.TOOL, Kind.AGENT)
        if agent.notes["unnamed"] and call and call.kind is Kind.TOOL:
            agent.name = call.name
