"""What a model call costs by the price list that ships with `genai-prices`. Nothing is fetched."""

import re
import time
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from handoffs.protocol import timestamps
from handoffs.protocol.call_details import amount, text
from handoffs.protocol.json_values import Json

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_LOCAL = ("ollama", "lmstudio", "lm_studio", "vllm", "llamacpp", "llama_cpp")
"""These run a model on the user's own machine, where its maker's price does not apply."""
_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")


def estimate_cost(details: Json, at: int | None) -> float | None:
    """In US dollars, for the details of a `model.called`. None if they state a cost, or too little for a price."""
    model = text(details, "model")
    counts = tuple(int(amount(details, name) or 0) for name in _COUNTS)
    if not model or not any(counts) or amount(details, "cost") is not None:
        return None
    return _cost(model, text(details, "provider"), counts, time.time_ns() // 1000 if at is None else at)


@lru_cache(maxsize=16_384)
def _cost(model: str, provider: str, counts: tuple[int, int, int, int], at: int) -> float | None:
    # The list takes a quarter of a second to import, which a server that sees no model call need not pay.
    from genai_prices import Usage

    listed = _find_model(model.lower(), provider.lower())
    if listed is None:
        return None
    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    usage = Usage(**{name: count for name, count in zip(names, counts, strict=True) if count})
    try:
        return round(float(listed.get_prices(timestamps.to_datetime(at)).calc_price(usage)["total_price"]), 12)
    except ValueError:
        # Such as more cached tokens than input tokens.
        return None


@lru_cache(maxsize=1024)
def _find_model(model: str, provider: str) -> "ModelInfo | None":
    """At its provider, or else at its maker: a gateway or a wrapper often gives its own name as the provider."""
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
