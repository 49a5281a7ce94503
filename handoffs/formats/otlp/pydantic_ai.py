"""Pydantic AI. It has no transfers: one agent runs another inside a tool."""

from msgspec.structs import replace

from handoffs.formats.otlp import genai
from handoffs.formats.otlp.readings import Kind, Reading, clip
from handoffs.formats.otlp.spans import Span, mapping


def recognises(span: Span) -> bool:
    return span.scope == "pydantic-ai" or "gen_ai.agent.call.id" in span.attributes


def read(span: Span) -> Reading:
    # Every delegate has a conversation id of its own.
    reading = genai.read(span, span.text("pydantic_ai.root_conversation_id"))
    if reading.sightings:
        deferred = {"calls", "approvals"} <= mapping(span.json("final_result")).keys()
        answer = None if deferred else clip(span.text("final_result"))
        # A model call that fails does not record what it was asked.
        prompt = clip(genai.prompt_in(span.json("pydantic_ai.all_messages"))) if span.failed else None
        reading.sightings = [replace(reading.sightings[0], prompt=prompt, answer=answer)]
    if "pydantic_ai.tool.deferral.name" in span.attributes:
        reading.acts = [replace(act, paused=True, error=None) for act in reading.acts if act.kind is Kind.TOOL]
    return reading
