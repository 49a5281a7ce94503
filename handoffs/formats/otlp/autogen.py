"""AutoGen AgentChat.

Its runtime starts a trace for every message, so a conversation is joined by its team's id, and a message is tied to
the spell that sent it by a span link. What agents say is only in the messages.
"""

import re
from typing import Any

from msgspec.structs import replace

from handoffs.formats.otlp import genai
from handoffs.formats.otlp.readings import (
    USER,
    Act,
    Ending,
    Kind,
    Reading,
    Role,
    Sighting,
    agent_reading,
    clip,
    identifier,
    model_act,
    transfer_act,
)
from handoffs.formats.otlp.spans import Span, mapping, mappings, span_key, string

_TEAM = re.compile(r"_([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?:[/.]|$)")
_DESCRIPTION = re.compile(r"Handoff to (\w+)\.")
_STOCK_MESSAGE = re.compile(r"Transferred to \w+, adopting the role of \w+ immediately\.")


def recognises(span: Span) -> bool:
    return (
        span.scope.startswith("autogen")
        or span.attributes.get("gen_ai.system") == "autogen"
        or (span.name.startswith("autogen ") and "messaging.destination" in span.attributes)
    )


def read(span: Span) -> Reading:
    match span.text("gen_ai.operation.name"):
        case "invoke_agent":
            team = _team(span.text("gen_ai.agent.id"))
            return agent_reading(span, span.text("gen_ai.agent.name"), team, in_team=team is not None)
        case "execute_tool":
            if described := _DESCRIPTION.fullmatch(span.text("gen_ai.tool.description") or ""):
                return Reading(acts=[_handoff(span, described[1], None, rank=0)])
            call = span.text("gen_ai.tool.call.id")
            return Reading(acts=[replace(act, id=_call_id(call) if call else act.id) for act in genai.read(span).acts])
    team = addressed_team(span)
    if span.text("messaging.message.type") == "GroupChatTermination":
        return Reading(conversation=team, plumbing=True, ends_conversation=True)
    if team and span.name.startswith("autogen process"):
        # Each message is seen by several recipients. The manager alone gets the task itself and the output topic.
        context = mapping(span.json("message_context"))
        if context.get("is_rpc") and (task := mappings(mapping(span.json("message")).get("messages"))):
            return _task(span, task[-1], team)
        if str(context.get("topic_id")).startswith("output_topic") and span.links:
            return _output(span, mapping(mapping(span.json("message")).get("message")), team)
    return Reading(plumbing=True)


def addressed_team(span: Span) -> str | None:
    return _team(span.text("messaging.destination"))


def _team(address: str | None) -> str | None:
    found = _TEAM.search(address or "")
    return found[1] if found else None


def _call_id(call: object) -> str:
    return f"call {str(call)[:100]}"


def _handoff(span: Span, target: str, text: str | None, rank: int) -> Act:
    """A spell has one at most: of several handoff tools the first counts, and the message confirms which it was."""
    stated = None if _STOCK_MESSAGE.fullmatch(text or "") else text
    return replace(transfer_act(span, target, stated), id="handoff", rank=rank, crosses_traces=True)


def _content(message: dict[str, Any]) -> str | None:
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(filter(None, map(string, content))) or None
    return string(content)


def _task(span: Span, message: dict[str, Any], team: str) -> Reading:
    text, target = clip(_content(message)), string(message.get("target"))
    person = identifier(string(message.get("source")) if target else None) or USER
    spell = Sighting(
        span.key,
        span.key,
        person,
        span.start,
        span.start,
        role=Role.PERSON,
        ending=Ending.DONE,
        conversation=team,
        parent=span.parent,
        in_team=True,
        prompt=text,
        answer=text,
    )
    acts = [_handoff(span, target, text, rank=1)] if target else []
    return Reading([spell], acts, host=span.key, conversation=team, plumbing=True)


def _output(span: Span, message: dict[str, Any], team: str) -> Reading:
    source = string(message.get("source"))
    if span.text("sender_agent_type") != f"{source}_{team}":
        # An agent repeats its delegates' messages as its own output.
        return Reading(plumbing=True)
    usage = mapping(message.get("models_usage")).values()
    tokens = sum(count for count in usage if isinstance(count, int) and 0 < count < 2**32)
    detail = Act(Kind.DETAIL, "", span.key, span.start, span.end, rank=-1)
    parts = mappings(message.get("content"))
    match message.get("type"):
        case "HandoffMessage" if target := string(message.get("target")):
            acts = [_handoff(span, target, _content(message), rank=1)]
        case "ToolCallRequestEvent":
            acts = [
                replace(detail, id=_call_id(call.get("id")), input=clip(string(call.get("arguments")), 4000))
                for call in parts
            ]
            acts.append(model_act(span, None, None, tokens))
        case "ToolCallExecutionEvent":
            acts = [
                replace(detail, id=_call_id(call.get("call_id")), output=clip(string(call.get("content")), 2000))
                for call in parts
            ]
        case str(kind) if kind.endswith("Message"):
            acts = [model_act(span, None, _content(message), tokens)]
        case _:
            acts = []
    return Reading(
        acts=acts, above=span_key(*span.links[0]), agent=identifier(source), conversation=team, plumbing=True
    )
