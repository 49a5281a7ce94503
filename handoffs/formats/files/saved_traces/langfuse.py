"""Langfuse's observations, from its UI, its API or its SDKs.

Of a span that came over OpenTelemetry it keeps the attributes under `metadata`, less those that it took for `input`
and `output`, which are put back here. It keeps no events and no links.
"""

import re
from typing import Any

import msgspec
from pydantic.alias_generators import to_camel

from handoffs.formats.files.saved_traces import fields
from handoffs.formats.files.saved_traces.fields import first, text
from handoffs.formats.otlp.frameworks import genai
from handoffs.formats.otlp.frameworks.openinference import KIND
from handoffs.formats.otlp.spans import Span, SpanEvent, amount, mapping, mappings, parsed
from handoffs.protocol.json_values import Json

_KINDS = {"GENERATION": "LLM", "SPAN": "CHAIN", "EVENT": "CHAIN"} | {
    kind: kind for kind in ("AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")
}
_CONVENTIONS = (KIND, "gen_ai.operation.name", "ai.operationId", "traceloop.span.kind", "llm.request.type")
_RAISED = re.compile(r"(\w+(?:Error|Exception|Interrupt|Command|Exit))(?:\((.*)\)|: (.*))")
_CONTROL = ("Command(graph=", "(Interrupt(", "[Interrupt(")


def recognises(item: Json) -> bool:
    is_timed = "startTime" in item or "start_time" in item
    return is_timed and "id" in item and text(item.get("type")).upper() in _KINDS and "attributes" not in item


def read(item: Json, around: Json) -> Span:
    item = {to_camel(key) if "_" in key else key: fields.plain(each) for key, each in item.items()}
    kind, metadata = item["type"].upper(), dict(mapping(_structured(item.get("metadata"))))
    attributes, resource, scope = (_part(metadata, name) for name in ("attributes", "resourceAttributes", "scope"))
    trace, parent = item.get("traceId") or around.get("id"), item.get("parentObservationId")
    start = fields.nanoseconds(item.get("startTime"))
    span = Span(
        trace_id=fields.trace_id(trace),
        span_id=fields.span_id(item["id"]),
        name=text(item.get("name")),
        start=start,
        end=fields.nanoseconds(item.get("endTime")) or (start if kind == "EVENT" else 0),
        attributes=fields.with_types(attributes),
        scope="" if text(scope.get("name")).startswith("langfuse") else text(scope.get("name")),
        resource=resource,
        parent_span_id=None if parent == f"t-{trace}" else fields.span_id(parent) or None,
        failed=fields.is_error(item.get("level")),
        status_message=text(item.get("statusMessage")),
    )
    if attributes.keys().isdisjoint(_CONVENTIONS) and not (span.scope and kind == "SPAN"):
        attributes[KIND] = _KINDS[kind]
    if metadata:
        attributes.setdefault("metadata", metadata)
    if session := text(item.get("sessionId") or first(around, "sessionId", "session_id")):
        attributes.setdefault("session.id", session)
    if release := text(item.get("release") or around.get("release")):
        resource.setdefault("service.version", release)
    if kind in ("GENERATION", "EMBEDDING"):
        _restore_usage(span, item)
    _restore_content(span, kind, item.get("input"), item.get("output"))
    if span.failed:
        _restore_exception(span)
    return span


def _restore_exception(span: Span) -> None:
    """LangGraph hands over and pauses by raising, and only the class tells that from a failure."""
    kind, message = span.text("error.type"), span.status_message
    if raised := _RAISED.match(message):
        kind, message = raised[1], raised[2] or raised[3] or ""
    elif message.startswith(_CONTROL):
        kind = "ParentCommand" if message.startswith("Command") else "GraphInterrupt"
    if kind:
        span.events.append(SpanEvent("exception", span.end, {"exception.type": kind, "exception.message": message}))


def _part(metadata: Json, name: str) -> Json:
    """Newer versions flatten the metadata to keys such as `attributes.session.id`."""
    keys = [key for key in metadata if key.startswith(f"{name}.")]
    flat = {key.removeprefix(f"{name}."): metadata.pop(key) for key in keys}
    return mapping(_structured(metadata.pop(name, None))) | flat


def _structured(value: Any) -> Any:
    """The UI's download holds JSON in strings, at times twice over."""
    found = value
    for _ in range(2):
        found = parsed(found) if isinstance(found, str) else found
    return fields.plain(found) if isinstance(value, str) and isinstance(found, dict | list) else value


def _restore_usage(span: Span, item: Json) -> None:
    if not genai.model_name(span) and (model := text(first(item, "model", "providedModelName"))):
        span.attributes["gen_ai.request.model"] = model
    known, details = genai.usage(span), mapping(_structured(item.get("usageDetails")))
    for side, older in (("input", "promptTokens"), ("output", "completionTokens")):
        # The details are disjoint: `input` does not count `input_cached_tokens`.
        tokens = sum(amount(count) or 0 for name, count in details.items() if side in name)
        tokens = tokens or amount(mapping(item.get("usage")).get(side) or first(item, older, f"{side}Usage")) or 0
        if tokens and f"{side}Tokens" not in known:
            span.attributes[f"gen_ai.usage.{side}_tokens"] = tokens
    cost = amount(mapping(item.get("costDetails")).get("total") or first(item, "calculatedTotalCost", "totalCost"))
    if cost and "cost" not in known:
        span.attributes["gen_ai.usage.cost"] = cost


def _restore_content(span: Span, kind: str, given: Any, returned: Any) -> None:
    given, returned = _structured(given), _structured(returned)
    asked = mappings(given)
    if span.scope.startswith("strands") and not any("parts" in each for each in asked):
        span.events += [SpanEvent(f"gen_ai.{each.get('role')}.message", span.start, _texts(each)) for each in asked]
        span.events += [SpanEvent("gen_ai.choice", span.end, _texts(each)) for each in mappings([returned])]
    names = _names(span, kind)
    found = dict(zip(names, (given, returned), strict=True))
    if names[0] == "input.value" and not span.events and kind != "TOOL":
        if kind == "GENERATION":
            found |= {"gen_ai.input.messages": _asked(given), "gen_ai.output.messages": _said(returned)}
        elif span.text("gen_ai.operation.name") and any("role" in each for each in asked + mappings(returned)):
            found = {"gen_ai.input.messages": given, "gen_ai.output.messages": returned}
    span.attributes = _texts(found) | span.attributes


def _names(span: Span, kind: str) -> tuple[str, str]:
    """The attributes in which this span's instrumentor puts its input and its output."""
    if operation := span.text("ai.operationId"):
        if operation == "ai.toolCall":
            return "ai.toolCall.args", "ai.toolCall.result"
        return "ai.prompt.messages" if ".do" in operation else "ai.prompt", "ai.response.text"
    if span.name == "call_llm":
        return "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"
    if "traceloop.entity.name" in span.attributes and kind != "GENERATION":
        return "traceloop.entity.input", "traceloop.entity.output"
    if span.scope == "pydantic-ai" and "agent_name" in span.attributes:
        return "pydantic_ai.all_messages", "final_result"
    return "input.value", "output.value"


def _asked(given: Any) -> Any:
    """The messages of a request to a model. LangChain sends a batch of conversations."""
    listed = first(given, "messages", "input", "contents") if isinstance(given, dict) else given
    listed = listed[0] if isinstance(listed, list) and listed and isinstance(listed[0], list) else listed
    return [{"role": "user", "content": listed}] if isinstance(listed, str) else listed


def _said(returned: Any) -> Any:
    if isinstance(returned, str):
        return [{"content": returned}]
    if not isinstance(returned, dict):
        return returned
    if choices := returned.get("choices") or _asked(returned.get("generations")):
        return [each.get("message") for each in mappings(choices)]
    return returned.get("output") or [returned if first(returned, "role", "tool_calls") else {"content": returned}]


def _texts(values: Json) -> Json:
    return {
        name: each if isinstance(each, str) else msgspec.json.encode(each).decode()
        for name, each in values.items()
        if each is not None
    }
