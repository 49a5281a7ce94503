"""OpenTelemetry's GenAI conventions, which Pydantic AI, AutoGen and Google ADK build on."""

from typing import Any

from handoffs.formats.otlp.readings import Reading, agent_reading, identifier, model_act, tool_act, transfer_act
from handoffs.formats.otlp.spans import Span, mappings, string

_MODEL_CALLS = {"chat", "generate_content", "text_completion"}


def read(span: Span, conversation: str | None = None) -> Reading:
    conversation = identifier(conversation or span.text("gen_ai.conversation.id", "session.id"))
    operation, agent = span.text("gen_ai.operation.name"), span.text("gen_ai.agent.name")
    if operation == "invoke_agent":
        return agent_reading(span, agent or span.name.removeprefix("invoke_agent").strip() or "agent", conversation)
    reading = Reading(agent=identifier(agent), conversation=conversation, plumbing=operation == "create_agent")
    if operation == "execute_tool":
        arguments = span.text("gen_ai.tool.call.arguments")
        target = span.text("gen_ai.transfer.target.name", "gen_ai.agent.handoff.target.name")
        if target and span.text("gen_ai.transfer.mode") != "return_to_caller":
            reading.acts = [transfer_act(span, target, arguments)]
        else:
            name = span.text("gen_ai.tool.name")
            reading.acts = [tool_act(span, name, arguments, span.text("gen_ai.tool.call.result"))]
    elif operation in _MODEL_CALLS:
        prompt, answer = prompt_in(span.json("gen_ai.input.messages")), answer_in(span.json("gen_ai.output.messages"))
        reading.acts = [model_act(span, prompt, answer, tokens(span))]
    return reading


def tokens(span: Span) -> int:
    return span.count("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens")


def prompt_in(messages: object) -> str | None:
    """The last thing that the user said."""
    for message in reversed(mappings(messages)):
        text = _text(message) if message.get("role") == "user" else None
        # ADK shows one agent what another did in a user message that starts this way.
        if text and not text.startswith("For context:"):
            return text
    return None


def answer_in(messages: object) -> str | None:
    return next(filter(None, map(_text, mappings(messages))), None)


def _text(message: dict[str, Any]) -> str | None:
    """The text parts of a message, as the conventions or as Gemini's API spell them."""
    texts = (
        string(part.get("content") if part.get("type") == "text" else part.get("text"))
        for part in mappings(message.get("parts"))
        if not part.get("thought")
    )
    return "\n".join(filter(None, texts)) or None
