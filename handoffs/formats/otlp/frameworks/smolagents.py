"""smolagents, as OpenInference traces it. A managed agent runs inside a step of its manager, with no tool call."""

import re

from handoffs.formats.otlp.frameworks import openinference
from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts, assumed, identifier, value, words
from handoffs.formats.otlp.span_tree import SpanTree
from handoffs.formats.otlp.spans import Span, mapping, string

_MANAGED = re.compile(r"You're a helpful agent named '(.+?)'\..*?\nTask:\n(.*?)(?:\n---\n|\Z)", re.DOTALL)


def recognises(span: Span) -> bool:
    return span.scope.endswith("instrumentation.smolagents")


def read(span: Span) -> SpanFacts:
    facts = openinference.read(span)
    if span.name.endswith(".run") and facts.kind is not Kind.TOOL:
        given = mapping(span.json("input.value"))
        task = string(given.get("task"))
        task = managed[2] if task and (managed := _MANAGED.match(task)) else task
        facts.kind, facts.name, facts.request = Kind.AGENT, identifier(span.name.removesuffix(".run")), words(task)
        facts.input = value({"task": task, **mapping(given.get("additional_args"))} if task else None)
        facts.usage, facts.notes = {}, {"steps": span.amount("smolagents.max_steps")}
    elif re.fullmatch(r"Step \d+", span.name):
        facts.kind = Kind.STEP
    elif facts.kind is Kind.MODEL:
        first = span.text("llm.input_messages.1.message.contents.0.message_content.text") or ""
        if not first and isinstance(asked := mapping(span.json("input.value")).get("messages"), list):
            # Langfuse drops those attributes, which leaves the repr of each message.
            first = "".join(map(str, asked[1:2])).replace("\\n", "\n").replace("\\'", "'")
        if managed := _MANAGED.search(first[:10_000]):
            facts.notes["agent"], facts.task = identifier(managed[1]), words(managed[2])
            facts.input = value({"task": managed[2]})
    return facts


def arrange(tree: SpanTree) -> None:
    steps = tree.of("smolagents", Kind.STEP)
    for step in steps:
        call = next((each for each in tree.children(step.id) if each.notes.get("agent")), None)
        if step.parent and tree.get(step.parent) is None and call:
            # A managed agent that raises never sends its own span.
            agent = tree.add(assumed(step, step.parent, Kind.AGENT, call.notes["agent"], f"above {step.id}"))
            agent.input, agent.task = call.input, call.task
    for agent in tree.of("smolagents", Kind.AGENT):
        inside = tree.children(agent.id)
        own = [each for each in inside if each.kind is Kind.STEP]
        if agent.assumed and own:
            agent.end = own[-1].end
            # A saved trace may have only milliseconds, in which both steps end at once.
            others = (each for each in steps if each.parent != agent.id)
            around = [each for each in others if each.start < agent.start and agent.end <= each.end]
            if around:
                tree.move(agent, around[-1].id)
                agent.ending, agent.error = Ending.FAILED, own[-1].error or around[-1].error or "It raised an error."
        elif own and len(own) == agent.notes.get("steps") and inside[-1].kind is Kind.MODEL and not agent.error:
            agent.ending, agent.error = Ending.FAILED, f"It reached its limit of {len(own)} steps with no final answer."
