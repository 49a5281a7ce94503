"""Reporting a call to a model."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ._encoding import Json, new_id
from ._reporter import Reporter


class ModelCall:
    """What `work.model_call` gives its block."""

    def __init__(self) -> None:
        self._outcome: Json = {}

    def returned(
        self,
        output: Any = None,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        cost: float | None = None,
    ) -> None:
        """`input_tokens` includes the cached ones. With no `cost`, Transom estimates it from the model's list price."""
        usage = {
            "inputTokens": input_tokens,
            "outputTokens": output_tokens,
            "cacheReadTokens": cache_read_tokens,
            "cacheWriteTokens": cache_write_tokens,
            "cost": cost,
        }
        self._outcome = {"output": output, "usage": {name: each for name, each in usage.items() if each is not None}}


@contextmanager
def reported_model_call(reporter: Reporter, model: str, messages: Any, provider: str | None) -> Iterator[ModelCall]:
    call, about = ModelCall(), {"callId": new_id(), "model": model, "provider": provider}
    # The prompt goes with the start, so that one too large to send does not take the usage with it.
    reporter.emit("model.started", {**about, "input": messages})
    error = None
    try:
        yield call
    except BaseException as raised:
        error = f"{type(raised).__name__}: {raised}".removesuffix(": ")
        raise
    finally:
        reporter.emit("model.called", {**about, **call._outcome, "error": error})
