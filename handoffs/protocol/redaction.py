"""Replacing the values of named keys in users' data, before anything is checked or stored."""

import json
import re
from collections.abc import Iterable
from typing import Any

from handoffs.protocol import shapes
from handoffs.protocol.events import Event
from handoffs.protocol.values import DECODER, Json, checksum, dump, same

REDACTED = "[redacted]"

_PUNCTUATION = re.compile(r"[-_ ]")
_SCHEMAS = ("outputSchema", "proposalSchema")
_STRUCTURED = ("details", "meta", "budget", "usage", "references")
_PROTOCOL_FIELDS = frozenset(
    name for shape in vars(shapes).values() if hasattr(shape, "__total__") for name in shape.__annotations__
)


def _plain(key: str) -> str:
    return _PUNCTUATION.sub("", key).casefold()


class Redaction:
    """`api_key` also names `apiKey`, `API-KEY` and `http.request.header.api-key`."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = frozenset(map(_plain, keys))

    def __bool__(self) -> bool:
        return bool(self._keys)

    def event(self, event: Event) -> None:
        """Changes the event, and stamps it with the keys that it lost. The protocol's own fields stay."""
        found: set[str] = set()
        content = self._structured(event.content, found)
        if not found:
            return
        event.content, event.details, event.text = content, content["details"], dump(content)
        event.stamps = event.stamps | {"redacted": sorted(found)}

    def record(self, body: Json) -> Json:
        """The top level is the format's own, and stays."""
        return _resealed(body, {key: self._value(value, set()) for key, value in body.items()})

    def _structured(self, value: Any, found: set[str]) -> Any:
        if isinstance(value, list):
            return [self._structured(each, found) for each in value]
        kept = {}
        for key, each in value.items():
            if key not in _PROTOCOL_FIELDS:
                kept[key] = self._entry(key, each, found)
            elif key in _STRUCTURED and _is_objects(each):
                kept[key] = self._structured(each, found)
            elif key in _SCHEMAS or (isinstance(each, str) and key.endswith(("Id", "Key"))):
                kept[key] = each
            else:
                kept[key] = self._value(each, found)
        return _resealed(value, kept)

    def _entry(self, key: str, value: Any, found: set[str]) -> Any:
        name = _plain(key)
        if value is not None and (name in self._keys or name.rpartition(".")[2] in self._keys):
            found.add(key)
            return REDACTED
        return self._value(value, found)

    def _value(self, value: Any, found: set[str]) -> Any:
        if isinstance(value, dict):
            return _resealed(value, {key: self._entry(key, each, found) for key, each in value.items()})
        if isinstance(value, list):
            return [self._value(each, found) for each in value]
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            return self._embedded(value, found)
        return value

    def _embedded(self, text: str, found: set[str]) -> str:
        """Frameworks pass a tool's arguments as JSON within a string."""
        inner: set[str] = set()
        try:
            value = self._value(DECODER.decode(text), inner)
        except (ValueError, RecursionError):
            return text
        found |= inner
        return json.dumps(value, ensure_ascii=False) if inner else text


def _resealed(sent: Json, kept: Json) -> Json:
    """A true checksum stays true, and no longer helps anyone to guess the secret. A false one stays false."""
    claimed, payload = kept.get("checksum"), sent.get("payload")
    if isinstance(claimed, str) and kept.get("payload") != payload and claimed.lower() == checksum(payload):
        kept["checksum"] = checksum(kept["payload"])
    return kept


def _is_objects(value: Any) -> bool:
    return all(isinstance(each, dict) for each in (value if isinstance(value, list) else [value]))


def alike(one: Any, other: Any) -> bool:
    """The same but for what was redacted from either, so that a resend is a duplicate whatever the setting was."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(
            alike(value, other[key])
            or (key == "checksum" and REDACTED in dump([one.get("payload"), other.get("payload")]))
            for key, value in one.items()
        )
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(alike, one, other))
    return same(one, other) or any(isinstance(each, str) and REDACTED in each for each in (one, other))
