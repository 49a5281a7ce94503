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
from ._asking import Question
from ._background import awaiting
from ._encoding import encode, new_id

__all__ = ["Approvals"]

_Result = RunResult | RunResultStreaming

# OpenInference copies this value of the context onto every span, and Transom files spans by it.
_SESSION = "session.id"
_FIRST, _SECOND = "first", "second"
# Holds the mark of a pause's questions, so that resuming it again asks the same ones. On the model's response it is
# None once they are decided: a later pause under that response is a new one, in an agent that is used as a tool.
_MARK = "_transom_mark"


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
                if not isinstance(input, RunState):
                    # Nobody can have saved this pause, so nothing will need to find its questions again.
                    setattr(result, _MARK, new_id())
                result = await Runner.run(agent, await self.resume(result, run_id=run_id), **options)
        return result

    def run_sync(self, agent: Agent[Any], input: Any, *, run_id: str | None = None, **options: Any) -> RunResult:
        """`run` for code that has no event loop."""
        return asyncio.run(self.run(agent, input, run_id=run_id, **options))

    async def resume(self, result: _Result, *, run_id: str) -> RunState[Any]:
        """Wait for decisions on a paused result's interruptions, and return the state that resumes it."""
        if not result.interruptions:
            return result.to_state()
        response = result.raw_responses[-1]
        choose = self._mark_of_saved if _was_restored(result) else self._mark_of_new
        mark = getattr(result, _MARK, None) or getattr(response, _MARK, None) or await choose(result, run_id)
        setattr(result, _MARK, mark)
        setattr(response, _MARK, mark)
        rulings = await awaiting(self._rulings(self._questions(result, run_id, mark)))
        setattr(response, _MARK, None)
        state = result.to_state()
        for item, ruling in zip(result.interruptions, rulings, strict=True):
            if isinstance(ruling, Exception) or not ruling.approved:
                state.reject(item, rejection_message=reason(ruling))
            else:
                state.approve(item)
        return state

    async def _mark_of_new(self, result: _Result, run_id: str) -> str:
        """Two runs can pause at calls that look exactly alike, and each needs an approval of its own.

        The SDK's state has no id to tell them apart by, so Transom does: the first to ask gets the first mark.
        """
        for mark in (_FIRST, _SECOND):
            if await awaiting(self._in_time(self._questions(result, run_id, mark)[0].ask())):
                return mark
        return new_id()

    async def _mark_of_saved(self, result: _Result, run_id: str) -> str:
        """Once there has been a second pause like it, nothing says whose state this is, so it is asked anew."""
        second = self._questions(result, run_id, _SECOND)[0].id
        is_ambiguous = any(each["escalationId"] == second for each in await awaiting(self._asked(run_id)))
        return new_id() if is_ambiguous else _FIRST

    def _questions(self, result: _Result, run_id: str, mark: str) -> list[Question]:
        pause, calls = _pause(result), [(item.agent.name, item.call_id) for item in result.interruptions]
        return [
            self._question(
                run_id,
                item.agent.name,
                # Two agents that are used as tools can wait at once with the same call id.
                encode([pause, mark, calls[n], calls[:n].count(calls[n])], repr).decode(),
                f"Run {item.qualified_name or item.name}?",
                _arguments(item),
                # The SDK cannot run a call with other arguments.
                ["approve", "reject"],
            )
            for n, item in enumerate(result.interruptions)
        ]


def _pause(result: _Result) -> list[Any]:
    """What sets a pause apart and survives being saved. Many models number their calls afresh in every response."""
    given, last = result.input, result.raw_responses[-1]
    items: list[Any] = [{"role": "user", "content": given}] if isinstance(given, str) else list(given)
    said = [item.get("content") for item in items if isinstance(item, dict) and item.get("role") == "user"]
    return [len(result.raw_responses), last.response_id, last.usage.input_tokens, said]


def _was_restored(result: _Result) -> bool:
    """In a run that was read from text, the items are copies of the model's output, and no longer the output itself."""
    last = result.raw_responses[-1]
    is_live = any(item.raw_item is output for item in result.new_items for output in last.output)
    return not is_live and not hasattr(last, _MARK)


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
