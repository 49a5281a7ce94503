"""Pydantic AI's deferred tools, decided in Transom's inbox."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from opentelemetry.trace import get_current_span
from pydantic import ValidationError
from pydantic_ai import (
    AgentRunResult,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessage,
    ModelResponse,
    ModelRetry,
    RunContext,
    ToolApproved,
    ToolCallPart,
    ToolDenied,
    ToolFailed,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls

from ._approvals import BaseApprovals, Ruling, reason
from ._asking import Question
from ._background import awaiting, blocking
from ._encoding import Json, copy, new_id
from ._errors import NotApproved
from ._fields import Choice
from ._redaction import restored
from ._views import Decision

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
        turn = _turn(result.all_messages(), result.run_id)
        return await self._decide(_calls(result.output, turn, None), result.conversation_id, "agent")

    async def _handle(self, ctx: RunContext[Any], requests: DeferredToolRequests) -> DeferredToolResults:
        # A delegate has a conversation of its own, but its spans are filed under that of the agent at the top.
        root = (getattr(get_current_span(), "attributes", None) or {}).get("pydantic_ai.root_conversation_id")
        agent = (ctx.agent.name if ctx.agent else None) or "agent"
        calls = _calls(requests, _turn(ctx.messages, ctx.run_id or new_id()), ctx)
        return await self._decide(calls, root or ctx.conversation_id or new_id(), agent)

    async def _decide(self, calls: list[_Call], run_id: str, agent: str) -> DeferredToolResults:
        results = DeferredToolResults()
        while calls:
            rulings = await awaiting(self._rulings([self._ask_about(call, run_id, agent) for call in calls]))
            unsettled = [await _settle(call, ruling, results) for call, ruling in zip(calls, rulings, strict=True)]
            calls = [call for call in unsettled if call]
        return results

    def _ask_about(self, call: _Call, run_id: str, agent: str) -> Question:
        allow: list[Choice] = ["approve", "edit", "reject"] if call.is_editable else ["approve", "reject"]
        opening = f"{'Answer' if call.is_question else 'Run'} {call.part.tool_name}?"
        text = "\n\n".join(filter(None, [opening, call.why, call.problem]))
        allow = ["respond", "reject"] if call.is_question else allow
        return self._question(run_id, agent, call.key, text, call.shown, allow, call.schema)


@dataclass(frozen=True)
class _Call:
    part: ToolCallPart
    key: str
    is_question: bool
    why: str
    sent: Json
    """The arguments as the tool's validator is given them."""
    validated: Json
    """What it makes of them."""
    ctx: RunContext[Any] | None
    """None once the run has ended, when the tool can no longer be consulted."""
    problem: str = ""

    @property
    def schema(self) -> Json:
        tool = self.ctx.tools.get(self.part.tool_name) if self.ctx else None
        return tool.parameters_json_schema if tool else {"type": "object"}

    @property
    def shown(self) -> Json:
        return self.unwrapped(self.validated)

    @property
    def is_editable(self) -> bool:
        """Not where validation renames or adds arguments: an edit of those could not be sent back through it."""
        if "properties" in self.schema and not self.schema.get("additionalProperties"):
            return bool(self.shown.keys() <= self.schema["properties"].keys())
        return self.sent.keys() <= self.shown.keys()

    def unwrapped(self, validated: Json) -> Json:
        """A tool whose one parameter is a model takes that model's fields, which validation puts under its name."""
        names = self.schema.get("properties") or self.sent
        if len(validated) == 1 and names:
            ((name, value),) = validated.items()
            if isinstance(value, dict) and name not in names:
                return value
        return validated

    async def would_run_with(self, arguments: Json) -> Json:
        """An approved call is validated again. Raises what that would raise."""
        assert self.ctx and self.ctx.tool_manager
        trial = replace(self.part, args=arguments)
        checked = await self.ctx.tool_manager.validate_tool_call(trial, approved=True, wrap_validation_errors=False)
        validated: Json = copy(checked.validated_args, str)
        return self.unwrapped(validated)


def _turn(messages: list[ModelMessage], run_id: str) -> str:
    """Many models number their calls afresh in every response, and an approval must not carry over to another."""
    responses = [each for each in messages if isinstance(each, ModelResponse)]
    return f"{(responses[-1].run_id if responses else None) or run_id}/{len(responses)}"


def _calls(requests: DeferredToolRequests, turn: str, ctx: RunContext[Any] | None) -> list[_Call]:
    """Calls that wait for an external result are left to the app."""
    asked = [part for part in requests.calls if requests.kind(part.tool_call_id) == "question"]
    calls = []
    for part in (*requests.approvals, *asked):
        key, sent = part.tool_call_id, part.args_as_dict()
        why = _stated_reason(requests.metadata.get(key, {}))
        calls.append(
            _Call(part, f"{turn}/{key}", part in asked, why, sent, requests.validated_args.get(key, sent), ctx)
        )
    return calls


def _stated_reason(metadata: Json) -> str:
    """The rest of the metadata is the app's own, and may be secret."""
    stated = (
        value for name, value in metadata.items() if "reason" in name.lower() or name in ("message", "description")
    )
    return "\n\n".join(value for value in stated if isinstance(value, str))


async def _settle(call: _Call, ruling: Ruling, results: DeferredToolResults) -> _Call | None:
    """Enter a ruling in the results, or return the call as it has to be asked again."""
    key = call.part.tool_call_id
    if call.is_question:
        results.calls[key] = ToolFailed(reason(ruling)) if isinstance(ruling, NotApproved) else ruling.answer
    elif isinstance(ruling, NotApproved):
        results.approvals[key] = ToolDenied(reason(ruling))
    elif isinstance(outcome := await _as_approved(call, ruling), _Call):
        return outcome
    else:
        results.approvals[key] = outcome
        results.metadata[key] = {"proof": ruling.proof}
    if by := getattr(ruling, "by", None):
        results.answered_by[key] = by
    return None


async def _as_approved(call: _Call, decision: Decision) -> ToolApproved | ToolDenied | _Call:
    """The arguments with which the tool gets just what the person approved."""
    # Reading `proposal` raises unless the decision was an approval.
    approved = decision.proposal
    # What the person left alone goes back as it was sent, or a validator that converts it would do so twice.
    arguments = restored(call.sent, call.shown, approved) if decision.edited else call.sent
    plainly = ToolApproved(override_args=None if arguments == call.part.args_as_dict() else arguments)
    if call.ctx is None or call.ctx.tool_manager is None:
        return plainly
    again = replace(call, key=f"{call.key}/again")
    try:
        outcome = await call.would_run_with(arguments)
    except (ValidationError, ModelRetry, ToolFailed) as error:
        if not decision.edited:
            return ToolDenied(f"Not run: the arguments are no longer valid. {_explain(error)}")
        return replace(again, problem=f"An earlier edit was not valid. {_explain(error)}")
    if outcome in (approved, call.shown | approved):
        return plainly
    # A default such as a new id or the time differs at each validation, unless it is given.
    with suppress(ValidationError, ModelRetry, ToolFailed):
        for pinned in (approved | arguments, approved):
            if await call.would_run_with(pinned) == approved:
                return ToolApproved(override_args=pinned)
    if not decision.edited:
        return ToolDenied("Not run: validation now gives other arguments than those that were approved.")
    problem = "The tool's validation changed an earlier edit. These are the arguments that it would run with."
    return replace(again, sent=arguments, validated=outcome, problem=problem)


def _explain(error: Exception) -> str:
    """Without the input, which may hold what a redact hook hid."""
    if isinstance(error, ValidationError):
        return " ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
    return str(error)
