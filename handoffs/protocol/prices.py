"""What a model call costs by the price list that ships with `genai-prices`. Nothing is fetched."""

import re
from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from operator import mul
from typing import TYPE_CHECKING

from handoffs.protocol import timestamps
from handoffs.protocol.call_details import amount, text
from handoffs.protocol.json_values import Json

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_LOCAL = ("ollama", "lmstudio", "lm_studio", "vllm", "llamacpp", "llama_cpp")
"""These run a model on the user's own machine, where its maker's price does not apply."""
_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
_tiers: dict[int, list[int]] = {}
"""Where each tier starts, by the identity of a model's prices, which the list keeps for good."""
_rates: dict[tuple[int, int], list[float]] = {}
"""By that identity and by tier."""


def estimate_cost(details: Json, at: int | None) -> float | None:
    """In US dollars, for the details of a `model.called`. None if they state a cost, or too little for a price."""
    given, returned, read, written = [int(amount(details, name) or 0) for name in _COUNTS]
    if not (given or returned) or read + written > given or amount(details, "cost") is not None:
        return None
    name = text(details, "model").lower()
    model = _find_model(name, text(details, "provider").lower()) if name else None
    if model is None:
        return None
    prices = model.get_prices(datetime.now(UTC) if at is None else timestamps.to_datetime(at))
    if id(prices) not in _tiers:
        tiers = (tier for price in vars(prices).values() for tier in getattr(price, "tiers", ()))
        _tiers[id(prices)] = sorted({0, *(tier.start for tier in tiers)})
    starts = _tiers[id(prices)]
    least = starts[max(0, bisect_left(starts, given) - 1)] + 1
    key = (id(prices), least)
    base, *rates = _rates.get(key) or _rates.setdefault(key, _find_rates(prices, least))
    # A model with no price for tokens may be billed by the minute, the page or the seat.
    return round(base + sum(map(mul, rates, (given - least, returned, read, written))), 12) or None


def _find_rates(prices: "ModelPrice", least: int) -> list[float]:
    """The cost of a call with the least input of a tier, and of one more token of each kind.

    Within a tier the cost is linear, and asking the library takes ten times as long as reading the event.
    """
    from genai_prices import Usage

    def cost(given: int = least, **others: int) -> Decimal:
        return prices.calc_price(Usage(input_tokens=given, **others))["total_price"]

    base = cost()
    more = (cost(least + 1), cost(output_tokens=1), cost(cache_read_tokens=1), cost(cache_write_tokens=1))
    return [float(base), *(float(each - base) for each in more)]


@lru_cache(maxsize=1024)
def _find_model(model: str, provider: str) -> "ModelInfo | None":
    """At its provider, or else at its maker: a gateway or a wrapper often gives its own name as the provider."""
    # The list takes a quarter of a second to import, which a server that sees no model call need not pay.
    from genai_prices.data_snapshot import DataSnapshot, get_snapshot

    if provider.startswith(_LOCAL) or model.startswith(_LOCAL):
        return None
    # A snapshot remembers every name that it is asked for, so each search has its own.
    price_list = DataSnapshot(get_snapshot().providers, from_auto_update=False)
    searches = [(model, provider)]
    if prefixed := re.fullmatch(r"([\w-]+)[/:](.+)", model):
        searches += [(prefixed[2], prefixed[1]), (prefixed[2], "")]
    for name, seller in (*searches, (model, "")):
        with suppress(LookupError):
            return price_list.find_provider_model(name, None, seller or None, None)[1]
    return None
