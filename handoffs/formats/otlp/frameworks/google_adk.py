"""Google's Agent Development Kit, with or without message content, in either of its telemetry schemas."""

import re

from msgspec.structs import replace

from handoffs.formats.otlp.frameworks import genai
from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts, facts_of, identifier, transfer
from handoffs.formats.otlp.span_tree import SpanTree
from handoffs.formats.otlp.spans import Span, mapping

_NOT_FOUND = re.compile(r"Transfer target agent '(\w+)' not found|Agent (\w+) not found in the agent tree")


def recognises(span: Span) -> bool:
    return span.scope == "gcp.vertex.agent" or "gcp.vertex.agent.event_id" in span.attributes


def read(span: Span) -> SpanFacts:
    operation = span.text("gen_ai.operation.name")
    if span.name == "call_llm":
        facts = genai.model_call(span)
    elif operation == "execute_tool":
        facts = _tool(span)
    elif span.name == "invocation":
        facts = facts_of(span, Kind.GROUP)
    elif operation == "invoke_node":
        facts = genai.agent(span, span.text("gen_ai.node.name") or span.name.removeprefix("invoke_node"))
    else:
        facts = genai.read(span)
    facts.conversation = facts.conversation or identifier(span.text("gcp.vertex.agent.session_id"))
    if facts.kind is Kind.GROUP and facts.title:
        facts.name = facts.title
        # A runner's span is named after whichever agent it starts with.
        facts.title = None
    return facts


def arrange(tree: SpanTree) -> None:
    """Without content, the error is all that names the target of a transfer to an agent that does not exist."""
    _name_inner_workflows(tree)
    missing = next((found for each in tree if each.error and (found := _NOT_FOUND.search(each.error))), None)
    transfers = [each for facts in tree.of("google_adk", Kind.TOOL) for each in facts.transfers]
    if missing and transfers:
        transfers[-1].target, transfers[-1].refused = identifier(missing[1] or missing[2]), True


def _name_inner_workflows(tree: SpanTree) -> None:
    """A workflow in a workflow is one of its nodes."""
    for inner in tree.of("google_adk", Kind.GROUP):
        outer = tree.get(inner.parent)
        if outer and outer.kind is Kind.GROUP and outer.name != "invocation":
            node = replace(inner, id=f"{inner.id} node", kind=Kind.AGENT)
            tree.move(inner, tree.add(node).id)


def _tool(span: Span) -> SpanFacts:
    if span.text("gen_ai.tool.name") in ("(merged tools)", "(merged)") or span.name.endswith("(merged)"):
        return facts_of(span)
    facts = genai.tool(span, span.text("gcp.vertex.agent.tool_call_args"), span.text("gcp.vertex.agent.tool_response"))
    facts.agent = identifier(span.text("gen_ai.agent.name"))
    is_transfer = span.text("gen_ai.tool.type") == "TransferToAgentTool" or facts.name == "transfer_to_agent"
    if is_transfer and not span.failed:
        target = mapping(facts.input and facts.input.data).get("agent_name")
        facts.transfers = [transfer(target, facts.input, naming="agent_name")]
    elif "requires confirmation" in str(mapping(facts.output and facts.output.data).get("error")):
        facts.ending, facts.error = Ending.PAUSED, None
    return facts
