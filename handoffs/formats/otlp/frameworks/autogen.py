"""AutoGen AgentChat.

Its runtime starts a trace for every message, so a conversation is joined by its team's id, and a message is tied to
the turn that sent it by a span link. What agents say, and the tokens that it took, are only in the messages.
"""

import re
from typing import Any

from msgspec.structs import replace

from handoffs.formats.otlp.frameworks import genai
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
from handoffs.formats.otlp.span_tree import SpanTree
from handoffs.formats.otlp.spans import Span, amount, mapping, mappings, string
from handoffs.protocol.json_values import Json

_TEAM = re.compile(r"_([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?:[/.]|$)")
_DESCRIPTION = re.compile(r"Handoff to (\w+)\.")
_STOCK_MESSAGE = re.compile(r"Transferred to \w+, adopting the role of \w+ immediately\.")


def recognises(span: Span) -> bool:
    return (
        span.scope.startswith("autogen")
        or span.attributes.get("gen_ai.system") == "autogen"
        or (span.name.startswith("autogen ") and "messaging.destination" in span.attributes)
    )


def read(span: Span) -> SpanFacts:
    facts = genai.read(span)
    if facts.kind is Kind.AGENT:
        facts.conversation = facts.team = _team(span.text("gen_ai.agent.id"))
    elif facts.kind is Kind.TOOL:
        if described := _DESCRIPTION.fullmatch(span.text("gen_ai.tool.description") or ""):
            facts.transfers = [transfer(described[1])]
    elif facts.kind is Kind.OTHER:
        facts = _runtime(span)
    return facts


def arrange(tree: SpanTree) -> None:
    traces_models = any(each.kind is Kind.MODEL and each.framework != "autogen" for each in tree)
    _place_repeated_messages(tree)
    for turn in tree.of("autogen", Kind.AGENT):
        if (handler := tree.get(turn.parent)) and (cause := handler.notes.get("cause")):
            request = tree.get(cause[1])
            turn.batch = request.parent if request else cause[0]
        inside = list(tree.below(turn, Kind.AGENT))
        tools = {each.call_id: each for each in inside if each.kind is Kind.TOOL}
        for each in inside:
            if each.notes.get("tool") and (tool := tools.get(each.call_id)):
                tool.input, tool.output = each.input or tool.input, each.output or tool.output
                tool.task = each.task or tool.task
            elif each.notes.get("said"):
                turn.output = each.output or turn.output
            if each.kind is Kind.MODEL and each.framework == "autogen" and traces_models:
                each.kind = Kind.OTHER
        # Of several handoff tools the first counts, and the message confirms which it was.
        handoffs = sorted((each for each in inside if each.transfers), key=lambda each: each.kind is Kind.TOOL)
        first = next((each for each in handoffs if each.kind is Kind.TOOL), None)
        if first:
            first.transfers = handoffs[0].transfers
        for each in handoffs:
            if each is not (first or handoffs[0]):
                each.transfers = []


def _place_repeated_messages(tree: SpanTree) -> None:
    said = tree.of("autogen", Kind.MODEL)
    known = {each.call_id for each in said if "repeated" not in each.notes}
    for message in (each for each in said if "repeated" in each.notes):
        caller = tree.above(message, Kind.AGENT)
        inside = tree.below(caller) if caller and message.call_id not in known else ()
        name = message.notes["repeated"]
        speakers = [
            each for each in inside if each.kind is Kind.AGENT and each.name == name and each.start <= message.start
        ]
        if speakers:
            tree.move(message, speakers[-1].id)
            known.add(message.call_id)
        else:
            message.kind, message.notes = Kind.OTHER, {}


def addressed_team(span: Span) -> str | None:
    return _team(span.text("messaging.destination")) if "messaging.destination" in span.attributes else None


def _team(address: str | None) -> str | None:
    found = _TEAM.search(address or "")
    return found[1] if found else None


def _runtime(span: Span) -> SpanFacts:
    """When one agent fails, the runtime marks the spans of the others too. So no error is read here."""
    facts, team = replace(facts_of(span), internal=True, ending=Ending.DONE, error=None), addressed_team(span)
    if span.text("messaging.message.type") == "GroupChatTermination":
        return replace(facts, kind=Kind.END, conversation=team, team=team)
    if not team or not span.name.startswith("autogen process"):
        return facts
    # Each message is seen by several recipients. The manager alone gets the task itself and the output topic.
    context, message = mapping(span.json("message_context")), mapping(span.json("message"))
    if context.get("is_rpc") and "messages" in message:
        if task := mappings(message["messages"]):
            text, target = _text(task[-1]), string(task[-1].get("target"))
            facts = replace(facts, kind=Kind.REQUEST, conversation=team, team=team, end=facts.start)
            facts.request, facts.input = words(text), content(text)
            facts.transfers = [transfer(target, facts.input)] if target else []
    elif str(context.get("topic_id")).startswith("output_topic") and span.links:
        said = mapping(message.get("message"))
        source = identifier(string(said.get("source")))
        if span.text("sender_agent_type") == f"{source}_{team}":
            _read_message(said, facts)
        elif said.get("models_usage"):
            # An agent repeats its delegates' messages as its own output. One in no team has no other.
            _read_message(said, facts)
            facts.notes["repeated"], facts.transfers = source, []
        else:
            return facts
        facts.trace, facts.parent = span.links[0]
        facts.call_id = identifier(string(said.get("id")))
        for part in facts.parts:
            part.trace, part.parent = facts.trace, facts.parent
    elif span.links:
        facts.notes = {"cause": span.links[0]}
    return facts


def _read_message(message: Json, facts: SpanFacts) -> None:
    kind, used = str(message.get("type")), mapping(message.get("models_usage"))
    if used:
        counts = {"inputTokens": used.get("prompt_tokens"), "outputTokens": used.get("completion_tokens")}
        facts.kind, facts.name = Kind.MODEL, None
        facts.usage = {name: count for name, stated in counts.items() if (count := amount(stated)) is not None}
    if kind == "HandoffMessage":
        text = _text(message)
        facts.transfers = [
            transfer(message.get("target"), None if _STOCK_MESSAGE.fullmatch(text or "") else value(text))
        ]
    elif kind.endswith("Message") or kind.startswith("StructuredMessage"):
        facts.output, facts.notes = content(_text(message) or message.get("content")), {"said": True}
    elif kind in ("ToolCallRequestEvent", "ToolCallExecutionEvent"):
        for number, call in enumerate(mappings(message.get("content"))):
            part = SpanFacts(f"{facts.id}.{number}", facts.start, facts.end, facts.record)
            part.internal, part.notes = True, {"tool": True}
            part.call_id = identifier(string(call.get("id") or call.get("call_id")))
            part.input, part.output = content(call.get("arguments")), content(call.get("content"))
            part.task = task_in(part.input)
            facts.parts.append(part)


def _text(message: dict[str, Any]) -> str | None:
    said = message.get("content")
    if isinstance(said, list):
        return "\n".join(filter(None, map(string, said))) or None
    return string(said)
