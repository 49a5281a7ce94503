"""Reading the details of a call's events.

They are stored as they were sent and never refused, since programs have used `model.called` as a type of their own.
A field of the wrong kind counts as absent.
"""

from typing import Any

from pydantic.alias_generators import to_snake

from handoffs.protocol.fields import MAX_NAME
from handoffs.protocol.json_values import Json, brief
from handoffs.protocol.usage import Usage, add

STARTS = ("model.started", "tool.invoked")
ENDS = ("model.called", "tool.returned")
CALLS = frozenset(STARTS + ENDS)

_SNAKE_CASE = {
    name: to_snake(name)
    for name in ("callId", "startedAt", "inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
}


def field(details: Json, name: str) -> Any:
    value = details.get(name)
    return details.get(_SNAKE_CASE.get(name, name)) if value is None else value


def text(details: Json, name: str) -> str:
    value = field(details, name)
    return brief(value, MAX_NAME) if type(value) in (str, int) else ""


def amount(details: Json, name: str) -> float | None:
    """A number in `usage`."""
    usage = details.get("usage")
    value = field(usage, name) if isinstance(usage, dict) else None
    if value is None or type(value) not in (int, float) or not 0 <= value < 2**63:
        return None
    return int(value) if value == int(value) else float(value)


def call_name(event_type: str, details: Json) -> str:
    return text(details, "model" if event_type.startswith("model.") else "toolName")


def call_usage(details: Json, stamps: Json) -> Usage:
    """Of a `model.called`."""
    given, returned = amount(details, "inputTokens"), amount(details, "outputTokens")
    tokens = amount(details, "tokens") if given is None and returned is None else add(given, returned)
    stated = amount(details, "cost")
    cost = stamps.get("estimatedCost") if stated is None else stated
    return Usage(given, returned, tokens, cost, stated is None and cost is not None, int(cost is None))
