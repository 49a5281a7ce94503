"""CrewAI, as OpenInference traces it. Model calls come from the instrumentor of the model's SDK."""

import re

from handoffs.formats.otlp.frameworks import openinference
from handoffs.formats.otlp.span_facts import (
    Ending,
    Kind,
    SpanFacts,
    content,
    facts_of,
    identifier,
    transfer,
    value,
    words,
)
from handoffs.formats.otlp.span_tree import SpanTree
from handoffs.formats.otlp.spans import Span, mapping, mappings, string
from handoffs.protocol.json_values import brief

_COWORKER_TOOLS = {"delegate work to coworker", "ask question to coworker"}
_GENERATED_NAME = re.compile(r"(Crew|Flow)_[0-9a-f-]{36}")
_MOST_TASKS = 100


def recognises(span: Span) -> bool:
    return span.scope.endswith("instrumentation.crewai") or "crew_id" in span.attributes


def read(span: Span) -> SpanFacts:
    facts = openinference.read(span)
    # Its parent_id follows the crew's list of agents, and not the order of the tasks.
    facts.sources = []
    if method := span.text("flow.node.name"):
        facts = facts_of(span, Kind.AGENT, method)
        facts.output = content(span.text("output.value"))
    elif span.name.endswith("._execute_core"):
        facts = _task(span)
    elif span.name.endswith((".kickoff", ".kickoff_async", ".akickoff")) and not span.text("graph.node.id"):
        facts = _crew(span)
    elif facts.kind is Kind.TOOL and (facts.name or "").casefold().replace("_", " ") in _COWORKER_TOOLS:
        _read_delegation(facts)
    return facts


def arrange(tree: SpanTree) -> None:
    for facts in tree.of("crewai", Kind.AGENT, Kind.TOOL):
        crew = tree.above(facts, Kind.GROUP)
        if crew and facts.delegate:
            # The model may write a role in any case.
            roles = {role.casefold(): role for role in crew.notes.get("roles", ())}
            facts.delegate = roles.get(facts.delegate.casefold(), facts.delegate)
        if crew and facts.task is None:
            # A task that failed has no output, which is where its description is otherwise.
            facts.task = next((each.task for each in tree.children(crew.id) if _describes(each, facts)), None)


def _describes(part: SpanFacts, task: SpanFacts) -> bool:
    return part.kind is Kind.OTHER and part.call_id is not None and part.call_id == task.call_id


def _task(span: Span) -> SpanFacts:
    facts = facts_of(span, Kind.AGENT, span.text("graph.node.id") or span.name.partition(".")[0])
    given, result = mapping(span.json("input.value")), mapping(span.json("output.value"))
    description = string(result.get("description")) or string(given.get("task")) or span.text("task_description")
    facts.task, facts.call_id = words(description), identifier(span.text("task_id"))
    if description or given:
        stated = {
            "task": description,
            "expected_output": result.get("expected_output"),
            "context": given.get("context"),
        }
        facts.input = value({key: each for key, each in stated.items() if each is not None}, partial=not description)
    facts.output = value(result.get("json_dict") or result.get("pydantic")) or content(result.get("raw"))
    return facts


def _crew(span: Span) -> SpanFacts:
    facts, name = facts_of(span, Kind.GROUP), span.name.rpartition(".")[0]
    facts.title = None if _GENERATED_NAME.fullmatch(name) else identifier(name)
    facts.in_order = "flow_id" not in span.attributes or "crew_id" in span.attributes
    roles = (identifier(string(each.get("role"))) for each in mappings(span.json("crew_agents"))[:_MOST_TASKS])
    facts.notes = {"roles": list(filter(None, roles))}
    for number, task in enumerate(mappings(span.json("crew_tasks"))[:_MOST_TASKS]):
        part = SpanFacts(f"{facts.id}.{number}", facts.start, facts.start, facts.record, facts.id)
        part.task, part.call_id = words(task.get("description")), identifier(string(task.get("id")))
        facts.parts.append(part)
    return facts


def _read_delegation(facts: SpanFacts) -> None:
    """The coworker has no span, and whatever went wrong is only in the tool's answer."""
    arguments, said = mapping(facts.input and facts.input.data), str(facts.output and facts.output.data)
    coworker = string(arguments.get("coworker") or arguments.get("co_worker"))
    if "coworker mentioned not found" in said[:300]:
        lost = transfer(coworker or "(nobody)", facts.input)
        lost.refused = lost.delegates = True
        facts.transfers = [lost]
        return
    facts.delegate = identifier(coworker and coworker.strip('"[]'))
    if said.startswith("Error executing task with agent"):
        facts.ending, facts.error, facts.output = Ending.FAILED, brief(said, 1000), None
