"""Pydantic AI's deferred tools, decided in Transom's inbox."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from opentelemetry.trace import get_current_span
from pydantic_ai import (
    AgentRunResult,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    ToolApproved,
    ToolDefinition,
    ToolDenied,
    ToolFailed,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls

from ._approvals import BaseApprovals, reason
from ._background import awaiting, blocking
from ._encoding import new_id
from ._errors import NotApproved

__all__ = ["Approvals"]


class Approvals(BaseApprovals):
    """Puts each tool call that needs approval, and each deferred question, to a person."""

    def capability(self) -> HandleDeferredToolCalls[Any]:
        """For an agent's `capabilities`: its runs then wait for each decision and carry on."""
        return HandleDeferredToolCalls(self._handle)

    def resume(self, result: AgentRunResult[Any]) -> DeferredToolResults:
        """For a run that ended with `DeferredToolRequests`: wait, and return the next run's `deferred_tool_results`."""
        return blocking(self.aresume(result))

    async def aresume(self, result: AgentRunResult[Any]) -> DeferredToolResults:
        """`resume` for asyncio."""
        if not isinstance(result.output, DeferredToolRequests):
            raise TypeError(f"The run did not pause: its output is {type(result.output).__name__}")
        return await self._decide(result.output, result.conversation_id, "agent", len(result.all_messages()), {})

    async def _handle(self, ctx: RunContext[Any], requests: DeferredToolRequests) -> DeferredToolResults:
        # A delegate has a conversation of its own, but its spans are filed under that of the agent at the top.
        root = (getattr(get_current_span(), "attributes", None) or {}).get("pydantic_ai.root_conversation_id")
        agent = (ctx.agent.name if ctx.agent else None) or "agent"
        return await self._decide(
            requests, root or ctx.conversation_id or new_id(), agent, len(ctx.messages), ctx.tools
        )

    async def _decide(
        self, requests: DeferredToolRequests, run_id: str, agent: str, turn: int, tools: Mapping[str, ToolDefinition]
    ) -> DeferredToolResults:
        """Calls that wait for an external result are left to the app."""
        asked = [call for call in requests.calls if requests.kind(call.tool_call_id) == "question"]
        calls = [*requests.approvals, *asked]
        questions = [
            self._question(
                run_id,
                agent,
                # Some models number their calls afresh each turn, and an approval must not carry over to a later one.
                f"{turn}/{call.tool_call_id}",
                f"Answer {call.tool_name}?" if call in asked else f"Run {call.tool_name}?",
                call.args_as_dict(),
                ["respond", "reject"] if call in asked else ["approve", "edit", "reject"],
                tools[call.tool_name].parameters_json_schema if call.tool_name in tools else {"type": "object"},
            )
            for call in calls
        ]
        results = DeferredToolResults()
        for call, ruling in zip(calls, await awaiting(self._rulings(questions)), strict=True):
            key = call.tool_call_id
            if call in asked:
                results.calls[key] = ToolFailed(reason(ruling)) if isinstance(ruling, NotApproved) else ruling.answer
            elif isinstance(ruling, NotApproved):
                results.approvals[key] = ToolDenied(reason(ruling))
            else:
                # Reading `proposal` raises unless the decision was an approval.
                arguments = ruling.proposal
                results.approvals[key] = ToolApproved(override_args=arguments if ruling.edited else None)
            if by := getattr(ruling, "by", None):
                results.answered_by[key] = by
        return results
