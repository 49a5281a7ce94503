"""LangGraph's interrupts, and LangChain's human-in-the-loop middleware, decided in Transom's inbox."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt, StateSnapshot

from ._approvals import BaseApprovals, Ruling, reason
from ._asking import Question
from ._background import awaiting, blocking
from ._encoding import Json
from ._errors import NotApproved
from ._fields import Choice

__all__ = ["Approvals"]

_Graph = Pregel[Any, Any, Any, Any]
_INNER_NODE = re.compile(r"tools|agent|model|(pre|post)_model_hook|.*\.(before|after)_(agent|model)")


class Approvals(BaseApprovals):
    """Runs a graph to its end, putting each interrupt to a person. The graph needs a checkpointer."""

    def invoke(self, graph: _Graph, input: Any, config: RunnableConfig, **options: Any) -> Any:
        """As `graph.invoke`. With `None` as the input, it takes up a thread that was left waiting."""
        latest = _latest(config)
        result = graph.invoke(input, config, **options)
        while command := self.resume(graph, latest):
            result = graph.invoke(command, latest, **options)
        return result

    async def ainvoke(self, graph: _Graph, input: Any, config: RunnableConfig, **options: Any) -> Any:
        """As `graph.ainvoke`."""
        latest = _latest(config)
        result = await graph.ainvoke(input, config, **options)
        while command := await self.aresume(graph, latest):
            result = await graph.ainvoke(command, latest, **options)
        return result

    def resume(self, graph: _Graph, config: RunnableConfig) -> Command[Any] | None:
        """Wait for decisions on the thread's interrupts, and return the input that resumes it; None if it has none."""
        pauses, questions = self._read(graph, config, graph.get_state(config))
        return _command(pauses, blocking(self._rulings(questions))) if pauses else None

    async def aresume(self, graph: _Graph, config: RunnableConfig) -> Command[Any] | None:
        """`resume` for asyncio."""
        pauses, questions = self._read(graph, config, await graph.aget_state(config))
        return _command(pauses, await awaiting(self._rulings(questions))) if pauses else None

    def _read(
        self, graph: _Graph, config: RunnableConfig, state: StateSnapshot
    ) -> tuple[dict[str, _Pause], list[Question]]:
        nodes = {interrupt.id: task.name for task in state.tasks for interrupt in task.interrupts}
        pauses = {interrupt.id: _pause(interrupt) for interrupt in state.interrupts}
        run_id = _conversation(config)
        questions = [
            self._question(
                run_id, _agent(graph, nodes[key]), f"{key}/{n}", ask.text, ask.proposal, ask.allow, ask.schema
            )
            for key, pause in pauses.items()
            for n, ask in enumerate(pause.asks)
        ]
        return pauses, questions


@dataclass(frozen=True)
class _Ask:
    text: str
    proposal: Any
    allow: Sequence[Choice]
    # Turns the ruling into what the node expects, or raises it if the node has no way to hear a no.
    reply: Callable[[Ruling], Any]
    schema: Json | None = None


@dataclass(frozen=True)
class _Pause:
    """One interrupt: its questions, and how their replies make its resume value."""

    asks: Sequence[_Ask]
    combine: Callable[[list[Any]], Any] = lambda replies: replies[0]


def _latest(config: RunnableConfig) -> RunnableConfig:
    """The thread as it stands, although the first call may have replayed it from an earlier checkpoint."""
    configurable = config.get("configurable", {})
    if "thread_id" not in configurable:
        raise ValueError('Approvals need a checkpointer and a config such as {"configurable": {"thread_id": ...}}')
    return {**config, "configurable": {name: value for name, value in configurable.items() if name != "checkpoint_id"}}


def _conversation(config: RunnableConfig) -> str:
    """The id that OpenInference gives the graph's spans as `session.id`."""
    metadata = config.get("metadata") or {}
    named = metadata.get("session_id") or metadata.get("conversation_id") or metadata.get("thread_id")
    return str(named or config["configurable"]["thread_id"])


def _agent(graph: _Graph, node: str) -> str:
    """The node, unless it is one of the inner parts of a graph that is itself the agent."""
    return graph.get_name() if _INNER_NODE.fullmatch(node) else node


def _command(pauses: Mapping[str, _Pause], rulings: Sequence[Ruling]) -> Command[Any]:
    remaining: Iterator[Ruling] = iter(rulings)
    return Command(
        resume={key: pause.combine([ask.reply(next(remaining)) for ask in pause.asks]) for key, pause in pauses.items()}
    )


def _pause(interrupt: Interrupt[Any]) -> _Pause:
    value = interrupt.value
    schema = interrupt.response_schema if isinstance(interrupt.response_schema, dict) else {}
    if _has(value, "action_requests", "review_configs"):
        reviews = zip(value["action_requests"], value["review_configs"], strict=True)
        asks = [_tool_call(action, each["allowed_decisions"], each.get("args_schema")) for action, each in reviews]
        return _Pause(asks, lambda replies: {"decisions": replies})
    if _has(value, "tool_call_id", "name", "args") and value.get("type") == "tool_approval":
        return _Pause([_tool_call(value, *_per_call_terms(schema))])
    requests = value if isinstance(value, list) else [value]
    if requests and all(_has(request, "action_request", "config") for request in requests):
        return _Pause([_inbox_request(request) for request in requests], list)
    return _Pause([_plain(value, schema)])


def _has(value: Any, *keys: str) -> bool:
    return isinstance(value, Mapping) and all(key in value for key in keys)


def _tool_question(name: str, description: str | None) -> str:
    # The middleware's stock description repeats the arguments as text, where a redact hook would not look for them.
    own = (description or "").partition(f"\n\nTool: {name}\nArgs:")[0].removeprefix("Tool execution requires approval")
    return f"Run {name}?\n\n{own}".strip()


def _tool_call(action: Mapping[str, Any], allow: Sequence[Choice], schema: Json | None) -> _Ask:
    def reply(ruling: Ruling) -> Json:
        if isinstance(ruling, NotApproved):
            if "reject" not in allow:
                raise ruling
            return {"type": "reject", "message": reason(ruling)}
        if ruling.edited:
            return {"type": "edit", "edited_action": {"name": action["name"], "args": ruling.proposal}}
        return {"type": "approve"} if ruling.approved else {"type": "respond", "message": ruling.answer}

    text = _tool_question(action["name"], action.get("description"))
    return _Ask(text, action["args"], allow, reply, schema or {"type": "object"})


def _per_call_terms(schema: Json) -> tuple[list[Choice], Json | None]:
    """The allowed decisions and the tool's own schema, which `per_call` mode states only in its response schema."""
    definitions = schema.get("$defs", {})
    allow = list(schema["discriminator"]["mapping"]) if "discriminator" in schema else []
    allow = allow or [schema["properties"]["type"]["const"]]
    arguments = definitions.get("EditedAction", {}).get("properties", {}).get("args")
    return allow, arguments and {**arguments, "$defs": definitions}


def _inbox_request(request: Mapping[str, Any]) -> _Ask:
    """Agent Inbox's `HumanInterrupt`, answered with its `HumanResponse`."""
    action, config = request["action_request"], request["config"]
    flags: dict[Choice, str] = {"approve": "allow_accept", "edit": "allow_edit", "respond": "allow_respond"}
    allow: list[Choice] = [*(choice for choice, flag in flags.items() if config.get(flag)), "reject"]

    def reply(ruling: Ruling) -> Json:
        if isinstance(ruling, NotApproved):
            if not config.get("allow_ignore"):
                raise ruling
            return {"type": "ignore", "args": None}
        if not ruling.approved:
            return {"type": "response", "args": ruling.answer}
        approved = {"action": action["action"], "args": ruling.proposal}
        return {"type": "edit" if ruling.edited else "accept", "args": approved}

    text = _tool_question(action["action"], request.get("description"))
    return _Ask(text, action["args"], allow, reply, {"type": "object"})


def _plain(value: Any, schema: Json) -> _Ask:
    """Any other interrupt. Text is offered only where the node asks for it: to `if interrupt(...)`, "no" is true."""
    text, proposal = (value, None) if isinstance(value, str) else ("Go ahead?", value)
    if _has(value, "question") and isinstance(value["question"], str):
        text = value["question"]
    if schema.get("type") == "boolean":
        return _Ask(text, proposal, ["approve", "reject"], lambda ruling: not isinstance(ruling, NotApproved))
    if schema.keys() - {"title", "description"} == {"type"} and schema["type"] == "string":
        return _Ask(text, proposal, ["respond", "reject"], partial(_unless_refused, "answer"))
    if schema:
        return _form(text, proposal, schema)
    if proposal is None:
        return _Ask(text, None, ["approve", "reject"], partial(_unless_refused, "approved"))
    return _Ask(text, proposal, ["approve", "edit", "reject"], partial(_unless_refused, "proposal"))


def _form(text: str, request: Any, schema: Json) -> _Ask:
    """The person fills in `response`, beside the `request` that they need to see in order to do so."""
    blank = {name: field.get("default") for name, field in schema.get("properties", {}).items()} or None
    proposal = {"response": blank} if request is None else {"request": request, "response": blank}
    # References start from the root, so the definitions move there.
    response = {key: value for key, value in schema.items() if key != "$defs"}
    whole = {"type": "object", "required": ["response"], "properties": {"response": response}}
    whole["$defs"] = schema.get("$defs", {})
    return _Ask(text, proposal, ["edit", "reject"], lambda r: _unless_refused("proposal", r)["response"], whole)


def _unless_refused(attribute: str, ruling: Ruling) -> Any:
    if isinstance(ruling, NotApproved):
        raise ruling
    return getattr(ruling, attribute)
