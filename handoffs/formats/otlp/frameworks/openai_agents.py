"""The OpenAI Agents SDK, as OpenInference and OpenLLMetry trace it."""

import re

from msgspec.structs import replace

from handoffs.formats.otlp import messages
from handoffs.formats.otlp.frameworks import openinference
from handoffs.formats.otlp.span_facts import (
    Ending,
    Kind,
    SpanFacts,
    Transfer,
    assumed,
    facts_of,
    identifier,
    task_in,
    transfer,
    value,
)
from handoffs.formats.otlp.span_tree import SpanTree
from handoffs.formats.otlp.spans import Span
from handoffs.protocol.json_values import brief

_RESULTS = ("output.value", "gen_ai.tool.call.result")
_TRANSFER = "transfer_to_"
_REQUESTED = re.compile(r"Multiple handoffs requested: \{'requested_agents': \[(.*)\]\}")


def recognises(span: Span) -> bool:
    return span.scope.endswith("openai_agents") or _is_handoff(span)


def read(span: Span) -> SpanFacts:
    if _is_handoff(span):
        return _handoff(span)
    facts = openinference.read(span)
    if facts.kind is Kind.AGENT and not span.text("agent.name", "graph.node.id", "gen_ai.agent.name"):
        # The whole workflow. An agent whose start is reported has no name attribute yet, and `arrange` tells it apart.
        facts = facts_of(span)
        facts.title = None if span.name.casefold() == "agent workflow" else identifier(span.name)
        facts.notes = {"unnamed": True}
    elif facts.kind is Kind.AGENT:
        # Its parent_id names whoever last handed over to an agent of this name, however long ago.
        facts.sources, facts.may_be_delegate = [], openinference.KIND not in span.attributes
    elif facts.kind is Kind.TOOL:
        # A call that waits for approval has arguments and no result; nothing else marks it.
        if not span.failed and facts.input and span.attributes.keys().isdisjoint(_RESULTS):
            facts.ending = Ending.PAUSED
    elif facts.kind is Kind.MODEL:
        said = messages.read_messages(messages.outputs(span), "assistant")
        calls = [call for each in said for call in each.get("toolCalls", ())]
        if len(calls) == 1 and calls[0]["arguments"]:
            # A handoff's own span has no arguments. They are in the model's call, if it made just one.
            facts.input = value(calls[0]["arguments"])
            facts.task = task_in(facts.input)
        names = (str(call["name"]) for call in calls)
        facts.notes["asked"] = [identifier(name[len(_TRANSFER) :]) for name in names if name.startswith(_TRANSFER)][:1]
    elif span.name == "turn":
        # A tripped input guardrail or an unknown tool ends the run, yet only the turn shows it.
        facts.kind = Kind.STEP
    return facts


def arrange(tree: SpanTree) -> None:
    last_call: dict[str | None, SpanFacts] = {}
    for facts in tree.of("openai_agents"):
        if facts.kind is Kind.MODEL:
            last_call[facts.parent] = facts
        elif facts.transfers and (call := last_call.get(facts.parent)):
            facts.transfers[0].arguments, facts.transfers[0].task = call.input, call.task
        elif facts.notes.get("unnamed") and facts.ending is Ending.OPEN:
            above = tree.get(facts.parent)
            if above and above.framework == facts.framework:
                facts.kind, facts.title = Kind.AGENT, None
    for agent in tree.of("openai_agents", Kind.AGENT):
        _find_unknown_target(tree, agent)


def _find_unknown_target(tree: SpanTree, agent: SpanFacts) -> None:
    """The model asked for a handoff that the agent does not have, and the run ended there."""
    inside = [each for each in tree.below(agent, Kind.AGENT) if each.kind is not Kind.STEP]
    last = max(inside, key=lambda each: each.start, default=None)
    if last and last.notes.get("asked") and agent.ending is not Ending.OPEN:
        lost = Transfer(last.notes["asked"][0], last.input, last.task, refused=True)
        tree.add(replace(assumed(last, f"{last.id} handoff", Kind.OTHER, None, agent.id), transfers=[lost]))
        if not any(each.error for each in (agent, *tree.children(agent.id))):
            agent.ending, agent.error = Ending.FAILED, f"It has no handoff to {lost.target}."


def _is_handoff(span: Span) -> bool:
    is_tool = span.attributes.get(openinference.KIND) == "TOOL" and "tool.name" not in span.attributes
    return is_tool and span.name.partition(" to ")[0] == "handoff"


def _handoff(span: Span) -> SpanFacts:
    """There is no target when the handoff's callback raised. An error here means only that others were asked for."""
    facts = facts_of(span)
    facts.agent = identifier(span.text("input.value"))
    if target := span.text("output.value") or span.name.partition(" to ")[2]:
        facts.transfers = [transfer(target)]
        if requested := _REQUESTED.match(span.status_message):
            remark = f"The model asked for {requested[1]} at once, and the SDK follows only the first."
            facts.transfers[0].remark = brief(remark, 500)
    return facts
