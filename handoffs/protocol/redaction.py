"""Replacing the values of named keys in users' data, before anything is checked or stored."""

import json
import re
from collections.abc import Iterable
from typing import Any

from handoffs.protocol import event_schemas
from handoffs.protocol.json_values import DECODER, Json, checksum, dump, same

REDACTED = "[transom:redacted]"
"""It passes any schema, so a sender who writes it under another key gets `_IMITATION` instead."""
_IMITATION = "[redacted]"

_PUNCTUATION = re.compile(r"[-_ ]")
_SCHEMAS = ("outputSchema", "proposalSchema")
_STRUCTURED = ("details", "meta", "budget", "usage", "references")
_PROTOCOL_FIELDS = frozenset(
    name for shape in vars(event_schemas).values() if hasattr(shape, "__total__") for name in shape.__annotations__
)


class Redaction:
    """`api_key` also names `apiKey`, `API-KEY` and `http.request.header.api-key`."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self._keys = frozenset(map(_plain, keys))

    def __bool__(self) -> bool:
        return bool(self._keys)

    def of_event(self, content: Json) -> Json:
        """The protocol's own fields stay, whatever is named."""
        kept = {}
        for key, value in content.items():
            if key not in _PROTOCOL_FIELDS:
                kept[key] = self._entry(key, value)
            elif key in _STRUCTURED and isinstance(value, dict):
                kept[key] = self.of_event(value)
            elif key in _STRUCTURED and isinstance(value, list):
                kept[key] = [self.of_event(each) if isinstance(each, dict) else self._value(each) for each in value]
            elif key in _SCHEMAS or (isinstance(value, str) and key.endswith(("Id", "Key"))):
                kept[key] = value
            else:
                kept[key] = self._value(value)
        return _resealed(content, kept)

    def of_record(self, body: Json) -> Json:
        """The top level is the format's own, and stays."""
        return _resealed(body, {key: self._value(value) for key, value in body.items()}) if self else body

    def _entry(self, key: str, value: Any) -> Any:
        name = _plain(key)
        is_named = name in self._keys or name.rpartition(".")[2] in self._keys
        return REDACTED if is_named and value is not None else self._value(value)

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return _resealed(value, {key: self._entry(key, each) for key, each in value.items()})
        if isinstance(value, list):
            return [self._value(each) for each in value]
        if value == REDACTED:
            return _IMITATION
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            return self._embedded(value)
        return value

    def _embedded(self, text: str) -> str:
        """Frameworks pass a tool's arguments as JSON within a string."""
        try:
            sent = DECODER.decode(text)
            kept = self._value(sent)
            return text if kept == sent else json.dumps(kept, ensure_ascii=False)
        except (ValueError, RecursionError):
            return text


def _plain(key: str) -> str:
    return _PUNCTUATION.sub("", key).casefold()


def _resealed(sent: Json, kept: Json) -> Json:
    """A true checksum stays true, and no longer helps anyone to guess the secret. A false one stays false."""
    claimed, payload = kept.get("checksum"), sent.get("payload")
    if isinstance(claimed, str) and kept.get("payload") != payload and claimed.lower() == checksum(payload):
        kept["checksum"] = checksum(kept["payload"])
    return kept


def is_redacted(value: Any) -> bool:
    """Whether any part of it is."""
    return REDACTED in dump(value)


def holds_redaction(value: Any) -> bool:
    """Whether any part of it was withheld, by Transom or by its sender."""
    text = dump(value)
    return REDACTED in text or _IMITATION in text


def alike(one: Any, other: Any) -> bool:
    """The same but for what was redacted from either, so that a resend is a duplicate whatever the setting was."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(
            alike(value, other[key]) or (key == "checksum" and is_redacted([one.get("payload"), other.get("payload")]))
            for key, value in one.items()
        )
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(alike, one, other))
    return same(one, other) or any(isinstance(each, str) and REDACTED in each for each in (one, other))
