"""What the spans of each framework mean. To add one, write a module like `smolagents` and list it below.

A module has `recognises(span)` and `read(span)`, which sees one span alone. Where the meaning of a span depends on
others, it also has `arrange(tree)`, which may change, add and move the facts of a whole trace.
"""

import logging
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from handoffs.formats.otlp import messages
from handoffs.formats.otlp.frameworks import (
    agent_framework,
    autogen,
    claude_agent_sdk,
    crewai,
    genai,
    google_adk,
    langgraph,
    openai_agents,
    openinference,
    pydantic_ai,
    smolagents,
    strands,
    vercel_ai,
)
from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts, detach, facts_of, identifier
from handoffs.formats.otlp.span_tree import SpanTree
from handoffs.formats.otlp.spans import Span, string
from handoffs.formats.records import Record

logger = logging.getLogger(__name__)

FACTS_VERSION = 2
"""Raise it when a `read` changes. Stored facts of another version are read again from their spans."""

_MODULES = (
    langgraph,
    openai_agents,
    pydantic_ai,
    autogen,
    google_adk,
    crewai,
    strands,
    agent_framework,
    smolagents,
    vercel_ai,
    claude_agent_sdk,
    openinference,
    genai,
)
_BY_NAME = {module.__name__.rpartition(".")[2]: module for module in _MODULES}
_CLIENT = 3


def read(span: Span, contents: dict[str, Any]) -> list[SpanFacts]:
    """The facts of a span. The data of their values goes to `contents`."""
    is_start = span.attributes.get("logfire.span_type") == "pending_span" and span.parent_span_id
    record = span.key
    if is_start:
        parent = str(span.attributes.get("logfire.pending_parent_id") or "")
        span = replace(span, span_id=span.parent_span_id, parent_span_id=parent if parent.strip("0") else None)
    name, module = _framework_of(span)
    try:
        facts: SpanFacts = module.read(span)
        found, facts.parts = [facts, *facts.parts], []
        for each in found:
            each.record, each.framework = record, name
            detach(each, contents)
    except Exception:
        # Whatever a span holds, it is kept, and costs its neighbours nothing.
        logger.exception("The span %s could not be read", record)
        found = [facts := replace(facts_of(span), record=record)]
    facts.is_client, facts.remote_parent = span.kind == _CLIENT, span.remote_parent and not is_start
    facts.may_be_delegate |= facts.kind is Kind.AGENT and module in (genai, openinference)
    facts.service = identifier(string(span.resource.get("service.name")))
    facts.release = identifier(str(span.resource.get("service.version") or ""))
    if is_start:
        facts.ending, facts.end, facts.transfers = Ending.OPEN, facts.start, []
        facts.watched = span.attributes.get("transom.watched") is True
    return found


def _framework_of(span: Span) -> tuple[str, ModuleType]:
    for named in _BY_NAME.items():
        if named[1].recognises(span):
            break
    return named


def arrange(tree: SpanTree) -> None:
    present = {facts.framework for facts in tree}
    for name, module in _BY_NAME.items():
        if name in present and hasattr(module, "arrange"):
            module.arrange(tree)


def read_call(record: Record, call_id: str | None) -> tuple[Any, Any]:
    """The input and the output of a model call or a tool call, each None if its span does not hold it."""
    span, contents = Span.of(record), dict[str, Any]()
    facts, *parts = read(span, contents)
    facts = next((each for each in parts if each.call_id and (call_id or "").endswith(f"/{each.call_id}")), facts)
    sent, returned = (contents[each.digest] if each else None for each in (facts.input, facts.output))
    if facts.kind is Kind.TOOL or facts.notes.get("tool"):
        return sent, returned
    asked = messages.instructions(span) + messages.read_messages(messages.inputs(span) or string(sent))
    said = messages.read_messages(messages.outputs(span) or [{"content": returned}] * bool(returned), "assistant")
    return asked or None, said or None
