"""OpenTelemetry's GenAI conventions, and OpenLLMetry's names for the same. Any span that no framework claims."""

from collections.abc import Mapping

from handoffs.formats.otlp import messages
from handoffs.formats.otlp.span_facts import (
    Ending,
    Kind,
    SpanFacts,
    content,
    facts_of,
    identifier,
    task_in,
    transfer,
    value,
    words,
)
from handoffs.formats.otlp.spans import Span

_MODEL_CALLS = {"chat", "generate_content", "text_completion", "completion"}
_USAGE: Mapping[str, tuple[str, ...]] = {
    "inputTokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "outputTokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    "cacheReadTokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cacheWriteTokens": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "cost": ("gen_ai.usage.cost", "llm.cost.total", "operation.cost"),
}
_TARGETS = ("gen_ai.transfer.target.name", "gen_ai.agent.handoff.target.name", "gen_ai.handoff.to_agent")


def recognises(span: Span) -> bool:
    return True


def read(span: Span) -> SpanFacts:
    operation = span.text("gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
    if operation in ("invoke_agent", "agent"):
        name = span.text("gen_ai.agent.name", "traceloop.entity.name") or span.name.removeprefix("invoke_agent")
        return agent(span, name)
    if operation in ("execute_tool", "tool", "handoff"):
        facts = tool(span)
    elif operation in _MODEL_CALLS:
        facts = model_call(span)
    elif operation == "embeddings":
        facts = facts_of(span, Kind.MODEL, model_name(span))
        facts.usage = usage(span)
    else:
        facts = facts_of(span, Kind.GROUP if operation == "invoke_workflow" else Kind.OTHER)
        facts.title = identifier(span.text("gen_ai.workflow.name")) if facts.kind is Kind.GROUP else None
        facts.internal = operation == "create_agent"
        return facts
    facts.agent = identifier(span.text("gen_ai.agent.name"))
    return facts


def agent(span: Span, name: str | None) -> SpanFacts:
    facts, asked = facts_of(span, Kind.AGENT, identifier(name) or "agent"), messages.inputs(span)
    facts.input = value(messages.given(asked)) or content(span.text("input.value", "traceloop.entity.input"))
    facts.request = words(messages.last_request(asked)) if asked else task_in(facts.input)
    said = messages.answer(messages.outputs(span))
    facts.output = content(said.strip() if said else span.text("output.value", "traceloop.entity.output"))
    facts.usage, facts.notes = usage(span), {"model": identifier(model_name(span))}
    return facts


def model_call(span: Span) -> SpanFacts:
    facts, asked = facts_of(span, Kind.MODEL), messages.inputs(span)
    facts.name, facts.usage = identifier(model_name(span)), usage(span)
    facts.provider = identifier(span.text("gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system"))
    facts.request, facts.output = words(messages.last_request(asked)), content(messages.answer(messages.outputs(span)))
    if asked:
        facts.notes = {"messages": True}
    return facts


def tool(span: Span, arguments: str | None = None, result: str | None = None) -> SpanFacts:
    name = span.text("gen_ai.tool.name", "tool.name", "traceloop.entity.name") or span.name.removeprefix("execute_tool")
    facts = facts_of(span, Kind.TOOL, name)
    facts.call_id = identifier(span.text("gen_ai.tool.call.id", "tool.id"))
    facts.input = content(arguments or span.text("gen_ai.tool.call.arguments", "input.value", "traceloop.entity.input"))
    facts.output = content(result or span.text("gen_ai.tool.call.result", "output.value", "traceloop.entity.output"))
    facts.task = task_in(facts.input)
    if facts.ending is Ending.DONE and (error := identifier(span.text("error.type"))):
        facts.ending, facts.error = Ending.FAILED, error
    target = span.text(*_TARGETS)
    if span.text("gen_ai.transfer.mode") == "return_to_caller":
        facts.delegate = identifier(target)
    elif target or span.text("gen_ai.operation.name") == "handoff":
        facts.transfers = [transfer(None if target == "unknown" else target, facts.input)]
    return facts


def model_name(span: Span) -> str | None:
    return span.text("gen_ai.response.model", "llm.model_name", "gen_ai.request.model", "embedding.model_name")


def usage(span: Span, names: Mapping[str, tuple[str, ...]] = _USAGE) -> dict[str, float]:
    found = {}
    for field, attributes in names.items():
        for attribute in attributes:
            if attribute in span.attributes and (amount := span.amount(attribute)) is not None:
                if amount or not field.startswith("cache"):
                    found[field] = amount
                break
    cached = found.get("cacheReadTokens", 0) + found.get("cacheWriteTokens", 0)
    if found.get("inputTokens", cached) < cached:
        # Some instrumentors pass on Anthropic's count of input, which leaves the cached tokens out.
        found["inputTokens"] += cached
    return found
