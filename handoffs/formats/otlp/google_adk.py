"""Google's Agent Development Kit, with or without message content, in either of its telemetry schemas."""

import re

from msgspec.structs import replace

from handoffs.formats.otlp import genai
from handoffs.formats.otlp.readings import Act, Proof, Reading, identifier, model_act, tool_act, transfer_act
from handoffs.formats.otlp.spans import Span, mapping, parsed, string

_NOT_FOUND = re.compile(r"Transfer target agent '(\w+)' not found|Agent (\w+) not found in the agent tree")
_LAST_WORDS = {"exit_loop", "finish_task", "set_model_response", "task_completed"}
"""Built-in tools that end a spell without passing control."""


def recognises(span: Span) -> bool:
    return span.scope == "gcp.vertex.agent" or "gcp.vertex.agent.event_id" in span.attributes


def read(span: Span) -> Reading:
    reading = genai.read(span, span.text("gen_ai.conversation.id", "gcp.vertex.agent.session_id"))
    if span.name == "call_llm":
        prompt = genai.prompt_in(mapping(span.json("gcp.vertex.agent.llm_request")).get("contents"))
        answer = genai.answer_in([mapping(span.json("gcp.vertex.agent.llm_response")).get("content")])
        reading.acts = [model_act(span, prompt, answer, genai.tokens(span))]
    elif span.text("gen_ai.operation.name") == "execute_tool":
        reading.acts = _tool(span)
    return reading


def missing_target(error: str | None) -> str | None:
    """Without content, the error is all that names the target of a transfer to an agent that does not exist."""
    found = _NOT_FOUND.search(error or "")
    return identifier(found[1] or found[2]) if found else None


def _tool(span: Span) -> list[Act]:
    name, kind = span.text("gen_ai.tool.name"), span.text("gen_ai.tool.type")
    if name == "(merged tools)":
        return []
    arguments = span.text("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args")
    result = span.text("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response")
    if (kind == "TransferToAgentTool" or name == "transfer_to_agent") and not span.failed:
        target = string(mapping(parsed(arguments or "")).get("agent_name"))
        transfer = transfer_act(span, target, arguments)
        return [replace(transfer, id=f"to {transfer.name or ''}", may_nest=True)]
    paused = "requires confirmation" in str(mapping(parsed(result or "")).get("error"))
    call = tool_act(span, name, arguments, result, paused=paused)
    if paused or call.error or kind == "AgentTool" or name in _LAST_WORDS:
        return [call]
    # Any tool can transfer by setting `actions.transfer_to_agent`, which leaves no mark on its span.
    return [call, replace(transfer_act(span, None, arguments), id="last tool", rank=span.start, proof=Proof.POSSIBLE)]
