"""The OpenInference conventions."""

from handoffs.formats.otlp.frameworks import genai
from handoffs.formats.otlp.span_facts import Kind, SpanFacts, facts_of, identifier
from handoffs.formats.otlp.spans import Span

KIND = "openinference.span.kind"


def recognises(span: Span) -> bool:
    return KIND in span.attributes


def read(span: Span) -> SpanFacts:
    match span.text(KIND):
        case "AGENT":
            name = span.text("agent.name", "graph.node.id", "gen_ai.agent.name") or span.name
            facts = genai.agent(span, name)
            facts.sources = list(filter(None, [identifier(span.text("graph.node.parent_id"))]))
            return facts
        case "LLM":
            return genai.model_call(span)
        case "TOOL":
            return genai.tool(span)
        case "EMBEDDING" if used := genai.usage(span):
            facts = facts_of(span, Kind.MODEL, genai.model_name(span))
            facts.usage = used
            return facts
    return genai.read(span)
