"""Making a span fit the limit of a record. The result depends on the span alone, so its resend is a duplicate."""

from typing import Any

import msgspec

from handoffs.formats.otlp.spans import parsed
from handoffs.protocol.json_values import Json

CUT = "transom.cut"
"""The attribute that names the values that were cut."""

_KEPT = (64 * 1024, 4096, 256)
"""How many characters of a value stay. The next is tried if the span is still too large."""
_MOST_NAMED = 20
_DEEPEST = 32


def size(value: Any) -> int:
    return len(msgspec.json.encode(value))


def cut(body: Json, most: int) -> Json | None:
    """A span's record with its largest values cut, until it has at most so many bytes. None if that is not enough."""
    events = [event | {"attributes": dict(event["attributes"])} for event in body.get("events", ())]
    body = body | {key: dict(body[key]) for key in ("attributes", "resource")} | ({"events": events} if events else {})
    holders = [body["attributes"], body["resource"], *(event["attributes"] for event in events)]
    places = [(holder, key) for holder in holders for key in holder]
    places += [(holder, key) for holder in (body, *events) for key in ("name", "statusMessage") if key in holder]
    originals = sorted(
        ((length, holder, key, holder[key]) for holder, key in places if (length := size(holder[key])) > _KEPT[-1]),
        key=lambda each: (-each[0], each[2]),
    )
    named: list[str] = []
    body["attributes"][CUT] = named
    total = size(body)
    for kept in _KEPT:
        for length, holder, key, value in originals:
            if total <= most or length <= kept:
                break
            shorter = _shorter(value, kept)
            if (saved := size(holder[key]) - size(shorter)) > 0:
                holder[key], total = shorter, total - saved
                if len(named) < _MOST_NAMED and key[:200] not in named:
                    named.append(key[:200])
                    total += size(named[-1]) + 1
    return body if total <= most else None


def _shorter(value: Any, kept: int) -> Any:
    """JSON keeps its shape if cutting the texts in it is enough: a conversation loses its attachment, not its turns."""
    structure = parsed(value) if isinstance(value, str) and value.startswith(("{", "[")) else value
    if not isinstance(structure, dict | list):
        return _start(value, kept)
    inside = _with_short_texts(structure, kept, 0)
    text = msgspec.json.encode(inside).decode()
    if len(text) > 16 * kept:
        return _start(value if isinstance(value, str) else text, kept)
    return text if isinstance(value, str) else inside


def _with_short_texts(value: Any, kept: int, depth: int) -> Any:
    if isinstance(value, dict) and depth < _DEEPEST:
        return {key: _with_short_texts(each, kept, depth + 1) for key, each in value.items()}
    if isinstance(value, list) and depth < _DEEPEST:
        return [_with_short_texts(each, kept, depth + 1) for each in value]
    return _start(value, kept)


def _start(value: Any, kept: int) -> Any:
    if not isinstance(value, str) or len(value) <= kept:
        return value
    return f"{value[:kept]}… [cut by Transom from {len(value):,} characters]"
