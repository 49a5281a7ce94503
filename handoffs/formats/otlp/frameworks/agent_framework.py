"""Microsoft Agent Framework. An executor's span links to the `message.send` of each executor that it follows."""

from handoffs.formats.otlp.frameworks import genai
from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts, facts_of
from handoffs.formats.otlp.span_tree import SpanTree
from handoffs.formats.otlp.spans import Span

_BUILDERS_OWN = ("Orchestrator", "GatewayExecutor", "Coordinator")


def recognises(span: Span) -> bool:
    return span.scope.startswith("agent_framework") or "executor.id" in span.attributes


def read(span: Span) -> SpanFacts:
    if executor := span.text("executor.id"):
        facts = facts_of(span, Kind.AGENT, executor)
        facts.links = [span_id for trace_id, span_id in span.links if trace_id == span.trace_id]
        facts.notes = {"executor": span.text("executor.type") or ""}
    elif span.name == "workflow.run":
        facts = facts_of(span, Kind.GROUP)
    else:
        facts = genai.read(span)
        facts.internal |= span.name == "workflow.build"
    facts.stopped_loop = span.exception()[0] == "WorkflowConvergenceException"
    return facts


def arrange(tree: SpanTree) -> None:
    for executor in tree.of("agent_framework", Kind.AGENT):
        if "executor" not in executor.notes:
            continue
        kind = str(executor.notes["executor"])
        agents = [each for each in tree.below(executor, Kind.AGENT, Kind.GROUP) if each.kind is Kind.AGENT]
        names = {each.name for each in agents}
        if kind.endswith("AgentExecutor") and not agents and executor.ending is not Ending.FAILED:
            # It only heard a broadcast.
            executor.kind, executor.links = Kind.OTHER, []
        elif (kind.startswith("_") or kind.endswith(_BUILDERS_OWN)) and not agents and not executor.error:
            # Whoever follows it follows those that it followed.
            executor.kind = Kind.OTHER
        elif len(names) == 1 and kind.endswith("AgentExecutor"):
            (executor.name,) = names
        elif len(names) == 1:
            for agent in agents:
                agent.name = executor.name
