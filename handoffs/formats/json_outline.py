"""Counting and measuring the parts of large JSON without building them, which can take 25 times their size."""

import json
from functools import cache
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import Raw, Struct

from handoffs.protocol.refusals import MIB, Limits, Refused

CHEAP_BYTES = MIB
"""JSON of this size is simply parsed, whatever it holds."""

_STAND_INS = {b"NaN": b"0  ", b"Infinity": b"0       ", b"\\ud": b"\\u0", b"\\uD": b"\\u0"}
_ABSENT = Raw()


class _Batch(Struct):
    event: Raw = _ABSENT
    events: Raw = _ABSENT
    watch: Raw = _ABSENT


def in_utf8(body: bytes) -> bytes:
    """Python's parser also takes UTF-16, UTF-32 and a byte order mark. Raises Refused."""
    encoding = json.detect_encoding(body)
    try:
        return body if encoding == "utf-8" else body.decode(encoding, "surrogatepass").encode(errors="surrogatepass")
    except UnicodeError as error:
        raise not_json(error) from None


def not_json(error: Exception) -> Refused:
    return Refused("invalid_json", f"This is not JSON: {error}")


def outline(body: bytes) -> Raw:
    """The whole document, to be measured and never to be read. Raises Refused or RecursionError.

    What only Python's parser takes, such as NaN or half a surrogate pair, has a stand-in of the same length.
    """
    try:
        return msgspec.json.decode(body, type=Raw)
    except msgspec.DecodeError:
        for written, stand_in in _STAND_INS.items():
            body = body.replace(written, stand_in)
    try:
        return msgspec.json.decode(body, type=Raw)
    except msgspec.DecodeError as error:
        raise not_json(error) from None


def elements(array: Raw, limits: Limits) -> list[Raw]:
    """Nothing, unless it is an array. Raises Refused if it has more than a request may."""
    if not _starts(array, b"["):
        return []
    if len(array) <= max(CHEAP_BYTES // 8, 16 * limits.request_items):
        found = msgspec.json.decode(array, type=list[Raw])
    else:
        first = msgspec.json.decode(array, type=_first_elements(limits.request_items + 1))
        found = list(takewhile(len, msgspec.structs.astuple(first)))
    if len(found) > limits.request_items:
        raise limits.exceeded("request_items")
    return found


@cache
def _first_elements(count: int) -> Any:
    """msgspec skips the elements that a struct has no field for. A list would keep them all."""
    return msgspec.defstruct("First", [(f"at{index}", Raw, _ABSENT) for index in range(count)], array_like=True)


def is_oversized(item: Raw, limits: Limits) -> bool:
    """True only if it is, however it is spelt: indents, escapes and a number's zeros do not count against it."""
    if len(item) <= limits.item_bytes:
        return False
    text = msgspec.json.format(item, indent=-1)
    return len(text) - 5 * text.count(b"\\u") - text.count(b"\\/") - text.count(b"0") > limits.item_bytes


def without_oversized(body: bytes, limits: Limits) -> tuple[bytes, list[int]]:
    """A batch with null in the place of each oversized item, and their indexes. Raises Refused or RecursionError."""
    document = outline(body)
    array = document
    if _starts(document, b"{"):
        batch = msgspec.json.decode(document, type=_Batch)
        if not batch.event and (batch.watch or _starts(batch.events, b"[")):
            array = batch.events
    if array is document and not _starts(array, b"["):
        return (b"null", [0]) if is_oversized(document, limits) else (body, [])
    items = elements(array, limits)
    indexes = [index for index, item in enumerate(items) if is_oversized(item, limits)]
    if not indexes:
        return body, []
    text, pieces = bytes(document), []
    start, at = len(body) - len(body.lstrip()), text.rindex(array)
    kept_from = 0
    for index, item in enumerate(items[: indexes[-1] + 1]):
        at = text.index(item, at + 1) + len(item)
        if index in indexes:
            pieces += [body[kept_from : start + at - len(item)], b"null"]
            kept_from = start + at
    return b"".join([*pieces, body[kept_from:]]), indexes


def _starts(value: Raw, bracket: bytes) -> bool:
    return memoryview(value)[:1] == bracket
