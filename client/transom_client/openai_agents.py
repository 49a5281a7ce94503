"""The OpenAI Agents SDK's `needs_approval`, decided in Transom's inbox."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from agents import Agent, RunConfig, Runner, RunResult, RunResultStreaming, RunState, ToolApprovalItem
from agents.tracing import get_current_trace, trace
from opentelemetry import context

from ._approvals import BaseApprovals, reason
from ._background import awaiting
from ._encoding import new_id

__all__ = ["Approvals"]

# OpenInference copies this value of the context onto every span, and Transom files spans by it.
_SESSION = "session.id"


class Approvals(BaseApprovals):
    """Runs an agent to its end, putting each tool call that needs approval to a person."""

    async def run(self, agent: Agent[Any], input: Any, *, run_id: str | None = None, **options: Any) -> RunResult:
        """As `Runner.run`. With a saved `RunState` as the input and the same `run_id`, it takes up the same questions.

        `run_id` defaults to the conversation that the app names: OpenInference's session, the trace's `group_id`,
        the `conversation_id` or the `session`'s id.
        """
        given = options.get("run_config") or RunConfig()
        config = RunConfig(**given) if isinstance(given, dict) else given
        run_id = run_id or _conversation(config, options) or new_id()
        with _traced(run_id, config):
            result = await Runner.run(agent, input, **options)
            # The state carries the context, and with it the record of what was approved.
            options.pop("context", None)
            while result.interruptions:
                result = await Runner.run(agent, await self.resume(result, run_id=run_id), **options)
        return result

    def run_sync(self, agent: Agent[Any], input: Any, *, run_id: str | None = None, **options: Any) -> RunResult:
        """`run` for code that has no event loop."""
        return asyncio.run(self.run(agent, input, run_id=run_id, **options))

    async def resume(self, result: RunResult | RunResultStreaming, *, run_id: str) -> RunState[Any]:
        """Wait for decisions on a paused result's interruptions, and return the state that resumes it."""
        # Some models number their calls afresh each turn, and an approval must not carry over to a later one.
        turn = len(result.raw_responses)
        questions = [
            self._question(
                run_id,
                item.agent.name,
                f"{turn}/{item.call_id}",
                f"Run {item.qualified_name or item.name}?",
                _arguments(item),
                # The SDK cannot run a call with other arguments.
                ["approve", "reject"],
            )
            for item in result.interruptions
        ]
        rulings = await awaiting(self._rulings(questions))
        state = result.to_state()
        for item, ruling in zip(result.interruptions, rulings, strict=True):
            if isinstance(ruling, Exception) or not ruling.approved:
                state.reject(item, rejection_message=reason(ruling))
            else:
                state.approve(item)
        return state


def _conversation(config: RunConfig, options: dict[str, Any]) -> str | None:
    named = (
        context.get_value(_SESSION)
        or getattr(get_current_trace(), "group_id", None)
        or config.group_id
        or options.get("conversation_id")
        or getattr(options.get("session"), "session_id", None)
    )
    return str(named) if named else None


@contextmanager
def _traced(run_id: str, config: RunConfig) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(context.detach, context.attach(context.set_value(_SESSION, run_id)))
        if get_current_trace() is None:
            # One trace around all the attempts: resumed into a trace that has ended, a run exports no spans.
            stack.enter_context(
                trace(
                    config.workflow_name,
                    trace_id=config.trace_id,
                    group_id=config.group_id,
                    metadata=config.trace_metadata,
                    tracing=config.tracing,
                    disabled=config.tracing_disabled,
                )
            )
        yield


def _arguments(item: ToolApprovalItem) -> Any:
    """What the call would do. Shell and patch calls have no arguments, so the person sees all of the call."""
    if item.arguments is None:
        return item.raw_item if isinstance(item.raw_item, dict) else item.raw_item.model_dump(mode="json")
    try:
        return json.loads(item.arguments)
    except ValueError:
        return item.arguments
