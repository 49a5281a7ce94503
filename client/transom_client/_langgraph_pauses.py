"""What each kind of LangGraph interrupt asks, and how a decision becomes the value that resumes it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langgraph.types import Interrupt

from ._approvals import Ruling, reason
from ._encoding import Json
from ._errors import NotApproved
from ._fields import Choice


@dataclass(frozen=True)
class Ask:
    text: str
    proposal: Any
    allow: Sequence[Choice]
    # Turns the ruling into what the node expects, or raises it if the node has no way to hear a no.
    reply: Callable[[Ruling], Any]
    schema: Json | None = None


@dataclass(frozen=True)
class Pause:
    """One interrupt: its questions, and how their replies make its resume value."""

    asks: Sequence[Ask]
    combine: Callable[[list[Any]], Any] = lambda replies: replies[0]


def at_interrupt(interrupt: Interrupt[Any]) -> Pause:
    value = interrupt.value
    schema = interrupt.response_schema if isinstance(interrupt.response_schema, dict) else {}
    if _has(value, "action_requests", "review_configs"):
        reviews = zip(value["action_requests"], value["review_configs"], strict=True)
        asks = [_tool_call(action, each["allowed_decisions"], each.get("args_schema")) for action, each in reviews]
        return Pause(asks, lambda replies: {"decisions": replies})
    if _has(value, "tool_call_id", "name", "args") and value.get("type") == "tool_approval":
        return Pause([_tool_call(value, *_per_call_terms(schema))])
    requests = value if isinstance(value, list) else [value]
    if requests and all(_has(request, "action_request", "config") for request in requests):
        return Pause([_inbox_request(request) for request in requests], list)
    return Pause([_plain(value, schema)])


def at_breakpoint(nodes: Sequence[str], values: Any) -> Pause:
    """The person sees the graph's state or, where only tools are next, the calls that they would run."""
    last = values["messages"][-1] if _has(values, "messages") and values["messages"] else None
    calls = getattr(last, "tool_calls", None) if set(nodes) == {"tools"} else None
    proposal = {"calls": [{"name": call["name"], "args": call["args"]} for call in calls]} if calls else values
    names = ", ".join(dict.fromkeys([call["name"] for call in calls] if calls else nodes))
    return Pause([Ask(f"Run {names}?", proposal, ["approve", "reject"], partial(_unless_refused, "approved"))])


def _has(value: Any, *keys: str) -> bool:
    return isinstance(value, Mapping) and all(key in value for key in keys)


def _tool_question(name: str, description: str | None) -> str:
    # The middleware's stock description repeats the arguments as text, where a redact hook would not look for them.
    own = (description or "").partition(f"\n\nTool: {name}\nArgs:")[0].removeprefix("Tool execution requires approval")
    return f"Run {name}?\n\n{own}".strip()


def _tool_call(action: Mapping[str, Any], allow: Sequence[Choice], schema: Json | None) -> Ask:
    def reply(ruling: Ruling) -> Json:
        if isinstance(ruling, NotApproved):
            if "reject" not in allow:
                raise ruling
            return {"type": "reject", "message": reason(ruling)}
        if ruling.edited:
            return {"type": "edit", "edited_action": {"name": action["name"], "args": ruling.proposal}}
        return {"type": "approve"} if ruling.approved else {"type": "respond", "message": ruling.answer}

    text = _tool_question(action["name"], action.get("description"))
    return Ask(text, action["args"], allow, reply, schema or {"type": "object"})


def _per_call_terms(schema: Json) -> tuple[list[Choice], Json | None]:
    """The allowed decisions and the tool's own schema, which `per_call` mode states only in its response schema."""
    definitions = schema.get("$defs", {})
    allow = list(schema["discriminator"]["mapping"]) if "discriminator" in schema else []
    allow = allow or [schema["properties"]["type"]["const"]]
    arguments = definitions.get("EditedAction", {}).get("properties", {}).get("args")
    return allow, arguments and {**arguments, "$defs": definitions}


def _inbox_request(request: Mapping[str, Any]) -> Ask:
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
    return Ask(text, action["args"], allow, reply, {"type": "object"})


def _plain(value: Any, schema: Json) -> Ask:
    """Any other interrupt. Text is offered only where the node asks for it: to `if interrupt(...)`, "no" is true."""
    text, proposal = (value, None) if isinstance(value, str) else ("Go ahead?", value)
    if _has(value, "question") and isinstance(value["question"], str):
        text = value["question"]
    if schema.get("type") == "boolean":
        return Ask(text, proposal, ["approve", "reject"], lambda ruling: not isinstance(ruling, NotApproved))
    if schema.keys() - {"title", "description"} == {"type"} and schema["type"] == "string":
        return Ask(text, proposal, ["respond", "reject"], partial(_unless_refused, "answer"))
    if schema:
        return _form(text, proposal, schema)
    if proposal is None:
        return Ask(text, None, ["approve", "reject"], partial(_unless_refused, "approved"))
    return Ask(text, proposal, ["approve", "edit", "reject"], partial(_unless_refused, "proposal"))


def _form(text: str, request: Any, schema: Json) -> Ask:
    """The person fills in `response`, beside the `request` that they need to see in order to do so."""
    blank = {name: field.get("default") for name, field in schema.get("properties", {}).items()} or None
    proposal = {"response": blank} if request is None else {"request": request, "response": blank}
    # References start from the root, so the definitions move there.
    response = {key: value for key, value in schema.items() if key != "$defs"}
    whole = {"type": "object", "required": ["response"], "properties": {"response": response}}
    whole["$defs"] = schema.get("$defs", {})
    return Ask(text, proposal, ["edit", "reject"], lambda r: _unless_refused("proposal", r)["response"], whole)


def _unless_refused(attribute: str, ruling: Ruling) -> Any:
    if isinstance(ruling, NotApproved):
        raise ruling
    return getattr(ruling, attribute)
