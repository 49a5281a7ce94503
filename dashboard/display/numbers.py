"""Counts and amounts of money, written for people."""

NO_DATA = "no data"


def whole(number: float | None) -> str:
    return NO_DATA if number is None else f"{number:,.0f}"


def money(cost: float | None) -> str:
    """Agents report a cost without a currency."""
    if cost is None:
        return NO_DATA
    return f"{cost:,.2f}" if cost >= 1 or cost == 0 else f"{cost:.3g}"
