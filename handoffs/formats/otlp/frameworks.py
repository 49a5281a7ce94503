"""Which module reads a span."""

from handoffs.formats.otlp import autogen, genai, google_adk, langgraph, openai_agents, openinference, pydantic_ai
from handoffs.formats.otlp.readings import Reading
from handoffs.formats.otlp.spans import Span

_READERS = [
    (openai_agents.recognises, openai_agents.read),
    (langgraph.recognises, langgraph.read),
    (pydantic_ai.recognises, pydantic_ai.read),
    (autogen.recognises, autogen.read),
    (google_adk.recognises, google_adk.read),
]


def read(span: Span) -> Reading:
    for recognises, reader in _READERS:
        if recognises(span):
            return reader(span)
    return openinference.read(span) if openinference.KIND in span.attributes else genai.read(span)
