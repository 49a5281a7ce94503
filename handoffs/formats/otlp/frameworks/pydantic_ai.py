"""Pydantic AI. It has no transfers: one agent runs another inside a tool, or the app runs one after another."""

import re

from handoffs.formats.otlp import messages
from handoffs.formats.otlp.frameworks import genai
from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts, content, identifier, value, words
from handoffs.formats.otlp.span_tree import SpanTree
from handoffs.formats.otlp.spans import Span, mapping, mappings

_GENERATED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


def recognises(span: Span) -> bool:
    return span.scope == "pydantic-ai" or "gen_ai.agent.call.id" in span.attributes


def read(span: Span) -> SpanFacts:
    facts = genai.read(span)
    # Before version 3 of its instrumentation, agents and tools had no operation name.
    if facts.kind is Kind.OTHER and "agent_name" in span.attributes:
        facts = genai.agent(span, span.text("agent_name"))
    elif facts.kind is Kind.OTHER and "gen_ai.tool.name" in span.attributes:
        facts = genai.tool(span, span.text("tool_arguments"), span.text("tool_response"))
    # Every delegate has a conversation id of its own.
    facts.conversation = identifier(span.text("pydantic_ai.root_conversation_id")) or facts.conversation
    if facts.kind is Kind.AGENT:
        if {"calls", "approvals"} <= mapping(span.json("final_result")).keys():
            facts.ending = Ending.PAUSED
        else:
            facts.output = content(span.text("final_result"))
        new = mappings(span.json("pydantic_ai.all_messages"))[int(span.amount("pydantic_ai.new_message_index") or 0) :]
        asked = next((each for each in new if each.get("role") == "user"), None)
        if facts.input is None and (request := words(messages.last_request(asked))):
            facts.input, facts.request = value(messages.given(asked)), request
    elif "pydantic_ai.tool.deferral.name" in span.attributes:
        facts.ending, facts.error = Ending.PAUSED, None
    return facts


def arrange(tree: SpanTree) -> None:
    """Each agent that is given no history makes up a conversation id. Those of one trace are still one run."""
    first = None
    for facts in tree.of("pydantic_ai"):
        first = first or facts.conversation
        if _GENERATED_ID.fullmatch(facts.conversation or ""):
            facts.conversation = first
