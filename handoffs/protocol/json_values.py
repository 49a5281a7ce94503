"""JSON values and text, as agents really send them."""

import hashlib
import json
import re
from typing import Any

import msgspec
import rfc8785

Json = dict[str, Any]

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)
_SORTING_ENCODER = json.JSONEncoder(sort_keys=True, check_circular=False)
_READABLE_ENCODER = json.JSONEncoder(ensure_ascii=False)
_encode_unescaped = msgspec.json.Encoder().encode
_decode_strictly = msgspec.json.Decoder().decode

DECODER = json.JSONDecoder(parse_constant=lambda _: None)
"""Reads NaN and Infinity, which Python writes, as null."""
_OTHER_JSON = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?|true|false|null|\[.*\]|\{.*\}", re.DOTALL)


def dump(value: Any) -> str:
    """Compact, ASCII-only JSON, which any database can hold whatever characters the value has."""
    try:
        # Several times quicker, but it cannot escape, and takes no subclass of str.
        return _encode_unescaped(value).decode("ascii")
    except (UnicodeError, TypeError):
        return _escaped(value)


def load(text: str) -> Any:
    """What `dump` wrote."""
    try:
        # Several times quicker, but it takes no half of a surrogate pair.
        return _decode_strictly(text)
    except msgspec.DecodeError:
        return DECODER.decode(text)


def _escaped(value: Any) -> str:
    try:
        return _ENCODER.encode(value)
    except ValueError:
        # A number such as 1e999 is valid JSON and overflows to infinity.
        return _ENCODER.encode(DECODER.decode(json.dumps(value)))


def clean(text: str) -> str:
    """Text without NUL or half a surrogate pair, which databases and UTF-8 cannot hold."""
    is_clean = "\x00" not in text if text.isascii() else text.isprintable()
    return text if is_clean else _UNSTORABLE.sub("\ufffd", text)


def brief(value: Any, length: int = 300) -> str:
    """Any value as clean text of bounded length, for a message or a table cell."""
    text = value if isinstance(value, str) else _READABLE_ENCODER.encode(value)
    if len(text) > length:
        return clean(text[: length - 1]) + "…"
    return clean(text)


def is_plainly_text(value: Any) -> bool:
    """Whether it can be shown without quotes. The text "1" cannot: it would pass for the number."""
    return isinstance(value, str) and not _OTHER_JSON.fullmatch(value.strip())


def exactly(value: Any, length: int) -> str:
    """Like `brief`, but a text that would pass for another kind of value keeps its quotes."""
    return brief(value if is_plainly_text(value) else _READABLE_ENCODER.encode(value), length)


def depth(value: Any) -> int:
    levels, layer = 0, [value]
    while layer := [each for each in layer if isinstance(each, dict | list)]:
        levels += 1
        layer = [child for each in layer for child in (each.values() if isinstance(each, dict) else each)]
    return levels


def is_deeper(value: Any, text: str, levels: int) -> bool:
    """`text` is the value as JSON, whose brackets mostly settle it."""
    return type(value) is not str and text.count("{") + text.count("[") > levels and depth(value) > levels


def same(one: Any, other: Any) -> bool:
    """Equality as JSON sees it: 1 is 1.0, and is not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def fingerprint(value: Any) -> str:
    return hashlib.sha256(_SORTING_ENCODER.encode(value).encode()).hexdigest()[:32]


def checksum(payload: Any) -> str | None:
    """None for a payload with no RFC 8785 form, such as one with an integer that a double cannot hold."""
    try:
        return "sha256:" + hashlib.sha256(rfc8785.dumps(payload)).hexdigest()
    except (rfc8785.CanonicalizationError, UnicodeError):
        return None
