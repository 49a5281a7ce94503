"""Tokens and cost: of one model call, of a packet, and of a run."""

from collections.abc import Iterable

from msgspec import Struct

from handoffs.protocol.json_values import Json


class Usage(Struct, frozen=True, omit_defaults=True):
    """None means that nothing said, which is not zero."""

    input_tokens: int | float | None = None
    output_tokens: int | float | None = None
    tokens: int | float | None = None
    cost: float | None = None
    """Of the calls that have one."""
    estimated: bool = False
    """Some of the cost comes from a price list, in US dollars."""
    unpriced_calls: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            add(self.input_tokens, other.input_tokens),
            add(self.output_tokens, other.output_tokens),
            add(self.tokens, other.tokens),
            add(self.cost, other.cost),
            self.estimated or other.estimated,
            self.unpriced_calls + other.unpriced_calls,
        )

    def view(self) -> Json:
        return {
            "inputTokens": self.input_tokens,
            "outputTokens": self.output_tokens,
            "tokens": self.tokens,
            "cost": self.cost,
            "estimated": self.estimated,
            "unpricedCalls": self.unpriced_calls,
        }


def add(one: float | None, other: float | None) -> float | None:
    """Rounded, so that a sum of costs is the same in any order."""
    return other if one is None else one if other is None else round(one + other, 12)


def total(usages: Iterable[Usage | None]) -> Usage | None:
    known = [each for each in usages if each]
    return sum(known, Usage()) if known else None


def with_result(calls: Usage | None, result: dict[str, float]) -> Usage | None:
    """A result's usage fills in what the calls leave open, and a cost that it states outranks an estimate."""
    if not result:
        return calls
    calls = calls or Usage()
    tokens = result.get("tokens") if calls.tokens is None else calls.tokens
    if "cost" in result and (calls.cost is None or calls.estimated or calls.unpriced_calls):
        return Usage(calls.input_tokens, calls.output_tokens, tokens, result["cost"])
    return Usage(calls.input_tokens, calls.output_tokens, tokens, calls.cost, calls.estimated, calls.unpriced_calls)
