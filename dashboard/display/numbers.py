"""Counts and amounts of money, written for people."""

from decimal import Decimal

from handoffs.protocol.usage import Usage

NO_DATA = "no data"


def whole(number: float | None) -> str:
    return NO_DATA if number is None else f"{number:,.0f}"


def money(cost: float | None, estimated: bool = False) -> str:
    """Agents report a cost without a currency. An estimate is in US dollars."""
    if cost is None:
        return NO_DATA
    digits = f"{cost:,.2f}" if cost >= 1 or cost == 0 else f"{Decimal(f'{cost:.3g}'):f}"
    return f"≈ ${digits}" if estimated else digits


def tokens_in_words(usage: Usage) -> str:
    return "" if usage.tokens is None else f"{whole(usage.tokens)} token{'s' * (usage.tokens != 1)}"


def cost_in_words(usage: Usage) -> str:
    unpriced = f"{usage.unpriced_calls:,} unpriced call{'s' * (usage.unpriced_calls != 1)}"
    if usage.cost is None:
        return "cost unknown" if usage.unpriced_calls else ""
    cost = f"estimated cost ${money(usage.cost)}" if usage.estimated else f"reported cost {money(usage.cost)}"
    return f"{cost}, plus {unpriced}" if usage.unpriced_calls else cost


def usage_in_words(usage: Usage | None) -> str:
    """Such as "720 tokens · estimated cost $0.000162"."""
    return " · ".join(filter(None, (tokens_in_words(usage), cost_in_words(usage)))) if usage else ""
