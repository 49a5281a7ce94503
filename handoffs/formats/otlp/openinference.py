"""The OpenInference conventions, which the instrumentors of OpenAI Agents and LangGraph build on."""

from itertools import count

from handoffs.formats.otlp.readings import Act, Reading, agent_reading, identifier, model_act, tool_act
from handoffs.formats.otlp.spans import Span

KIND = "openinference.span.kind"


def read(span: Span) -> Reading:
    kind, agent = span.text(KIND), span.text("agent.name", "graph.node.id", "gen_ai.agent.name")
    if kind == "AGENT" and agent:
        return agent_reading(span, agent, conversation(span))
    acts = [tool_call(span)] if kind == "TOOL" else [model_call(span)] if kind == "LLM" else []
    return Reading(acts=acts, conversation=conversation(span))


def conversation(span: Span) -> str | None:
    return identifier(span.text("session.id", "gen_ai.conversation.id"))


def tool_call(span: Span) -> Act:
    return tool_act(span, span.text("tool.name"), span.text("input.value"), span.text("output.value"))


def model_call(span: Span) -> Act:
    asked = [
        name.removesuffix(".role")
        for name, value in span.attributes.items()
        if value == "user" and name.startswith("llm.input_messages.") and name.endswith(".role")
    ]
    prompt = _text(span, max(asked, key=lambda name: (len(name), name))) if asked else None
    tokens = span.count("llm.token_count.prompt", "llm.token_count.completion")
    return model_act(span, prompt, _answer(span), tokens)


def _answer(span: Span) -> str | None:
    """A reasoning model's answer follows one or more messages without text."""
    for index in count():
        message = f"llm.output_messages.{index}.message"
        if f"{message}.role" not in span.attributes:
            break
        if text := _text(span, message):
            return text
    return None


def _text(span: Span, message: str) -> str | None:
    if content := span.text(f"{message}.content"):
        return content
    texts = []
    for index in count():
        part = f"{message}.contents.{index}.message_content"
        if (kind := span.text(f"{part}.type")) is None:
            break
        if kind == "text" and (text := span.text(f"{part}.text")):
            texts.append(text)
    return "\n".join(texts) or None
