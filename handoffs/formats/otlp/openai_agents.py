"""The OpenAI Agents SDK, as OpenInference traces it."""

import re

from msgspec.structs import replace

from handoffs.formats.otlp import openinference
from handoffs.formats.otlp.readings import Act, Kind, Reading, clip, identifier, outcome, transfer_act
from handoffs.formats.otlp.spans import Span

_REQUESTED = re.compile(r"Multiple handoffs requested: \{'requested_agents': \[(.*)\]\}")
_CALL = "llm.output_messages.0.message.tool_calls.{}.tool_call.function.{}"


def recognises(span: Span) -> bool:
    return span.scope.endswith("openai_agents") or (openinference.KIND in span.attributes and _is_handoff(span))


def read(span: Span) -> Reading:
    reading = openinference.read(span)
    match span.text(openinference.KIND):
        case "TOOL" if _is_handoff(span):
            reading.agent = identifier(span.text("input.value"))
            reading.acts = _handoff(span)
        case "TOOL":
            # A call that waits for approval has arguments and no result; nothing else marks it.
            waits = not span.failed and span.text("input.value") and "output.value" not in span.attributes
            reading.acts = [replace(reading.acts[0], paused=bool(waits))]
        case "LLM" if not span.text(_CALL.format(1, "name")):
            # The handoff's own span has no arguments. They are in the model's call, if it made just one.
            reading.acts = [replace(reading.acts[0], call=clip(span.text(_CALL.format(0, "arguments")), 4000))]
        case "AGENT" if not reading.sightings and span.name != "Agent workflow":
            reading.title = span.name
        case "CHAIN" if span.name == "turn" and (error := outcome(span)[1]):
            # A tripped input guardrail or an unknown tool ends the run, yet only the turn shows it.
            reading.acts = [Act(Kind.FAULT, span.span_id, span.key, span.start, span.end, error=error)]
    return reading


def _is_handoff(span: Span) -> bool:
    return span.name.partition(" to ")[0] == "handoff" and "tool.name" not in span.attributes


def _handoff(span: Span) -> list[Act]:
    """There is no target when the handoff's callback raised. An error here means only that others were asked for."""
    target = span.text("output.value") or span.name.partition(" to ")[2]
    if not target:
        return []
    requested = _REQUESTED.match(span.status_message)
    remark = requested and f"The model asked for {requested[1]} at once, and the SDK follows only the first."
    return [replace(transfer_act(span, target), remark=clip(remark, 500))]
