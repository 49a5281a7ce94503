"""Taking secrets out of what is sent, and putting them back into what a person approved."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ._encoding import Json

Redact = Callable[[Json], Json]

latest: Redact | None = None
"""The hook of the last client that was given one. Watched spans pass through it if `watch` has none of its own."""

# The hook never sees what links events or gates work: masking the digits of two idempotency keys would make them one.
_STRUCTURE = frozenset(
    {
        *("source", "target", "to", "room", "taskId", "parentPacketId", "consumes", "reviews", "discarded", "meta"),
        *("idempotencyKey", "contract", "checksum", "claimId", "owns", "tools", "delegableTools", "toolName"),
        *("outputSchema", "evidenceRequired", "ackTimeoutMs", "timeoutMs", "budget", "usage"),
        *("finalStatus", "toolStatus", "verdict", "verifierId", "callId", "model", "provider", "release"),
        *("escalationId", "proposalSchema", "allow", "expiresInMs"),
    }
)


def redacted(details: Json, redact: Redact | None) -> Json:
    """`details` after the hook. The hook may work in place, so pass a copy."""
    content = {name: value for name, value in details.items() if name not in _STRUCTURE} if redact else None
    if redact is None or not content:
        return details
    cleaned = redact(content)
    if not isinstance(cleaned, dict):
        raise TypeError(f"the redact hook returned {type(cleaned).__name__}, not a dict")
    return {**cleaned, **{name: value for name, value in details.items() if name in _STRUCTURE}}


def restored(original: Any, shown: Any, approved: Any) -> Any:
    """`approved`, with the `original` value wherever the person left what they were `shown` untouched."""
    if _text(approved) == _text(shown):
        return original
    values = (original, shown, approved)
    if all(isinstance(value, dict) for value in values):
        hidden = {key: value for key, value in original.items() if key not in shown}
        return hidden | {
            key: restored(original[key], shown[key], value) if key in shown and key in original else value
            for key, value in approved.items()
        }
    # Only an item left whole gets its secret back: in an edited list, a position does not say whose secret it was.
    if all(isinstance(value, list) for value in values) and len(original) == len(shown):
        sources: dict[str, list[Any]] = {}
        for item, seen in zip(original, shown, strict=True):
            sources.setdefault(_text(seen), []).append(item)
        return [only[0] if len(only := sources.get(_text(item), [])) == 1 else item for item in approved]
    return approved


def _text(value: Any) -> str:
    """For comparing as JSON does: to Python, `true` equals `1`."""
    return json.dumps(value, sort_keys=True)
