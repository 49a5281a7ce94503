"""The body of a request or a frame: one item, an array, `{"events": [...]}` or JSON Lines, gzipped or not."""

import gzip
import io
import json
import re
import sys
import uuid
import zlib
from contextlib import suppress
from itertools import islice
from typing import IO, Any

from handoffs.formats import json_outline
from handoffs.protocol.json_values import dump
from handoffs.protocol.refusals import Limits, Refused

GZIP_MAGIC = b"\x1f\x8b"

_BRACKET_OR_STRING = re.compile(rb'(?P<opens>[\[{])|(?P<closes>[\]}])|"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_MOST_TOKENS = 1_000_000


def read_bytes(stream: IO[bytes], encoding: str, limits: Limits) -> bytes:
    """A body with its Content-Encoding undone. A small gzip that inflates past the limit is never inflated further."""
    encoding = encoding.strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise Refused("invalid_body", f"Content-Encoding {encoding[:40]} is not supported: send gzip, or none.")
    try:
        body = (gzip.GzipFile(fileobj=stream) if "gzip" in encoding else stream).read(limits.request_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Refused("invalid_body", f"The body is not valid gzip: {error}") from None
    if len(body) > limits.request_bytes:
        raise limits.exceeded("request_bytes")
    if not encoding and body.startswith(GZIP_MAGIC):
        return read_bytes(io.BytesIO(body), "gzip", limits)
    return body


def parse(text: bytes | str, limits: Limits) -> Any:
    """JSON, with the NaN and Infinity that Python writes read as null."""
    try:
        return json.loads(text, parse_constant=lambda _: None)
    except RecursionError:
        raise limits.exceeded("nesting") from None
    except ValueError as error:
        raise json_outline.not_json(error) from None


def parse_item(body: bytes, limits: Limits) -> Any:
    """Like `parse`, but what is plainly too large for an item is refused unread."""
    if len(body) > json_outline.CHEAP_BYTES:
        try:
            if json_outline.is_oversized(json_outline.outline(json_outline.in_utf8(body)), limits):
                raise limits.exceeded("item_bytes")
        except RecursionError:
            raise limits.exceeded("nesting") from None
    return parse(body, limits)


def parse_batch(body: bytes, limits: Limits) -> Any:
    """Like `parse`, but an item that is too large, or beyond Python's parser, stays in its place as a Refused."""
    if len(body) <= json_outline.CHEAP_BYTES:
        return _parse_batch(body, limits)
    body, oversized = _without_oversized(json_outline.in_utf8(body), limits)
    document = _parse_batch(body, limits)
    if oversized and document is None:
        return limits.exceeded("item_bytes")
    for index in oversized:
        unwrap(document, limits)[index] = limits.exceeded("item_bytes")
    return document


def _without_oversized(body: bytes, limits: Limits) -> tuple[bytes, list[int]]:
    with suppress(RecursionError):
        return json_outline.without_oversized(body, limits)
    try:
        # What is left of an item that was too deep is still a level too deep.
        shorter, oversized = json_outline.without_oversized(_without_depths(body, limits.nesting + 2, "[]"), limits)
    except (ValueError, RecursionError):
        raise limits.exceeded("nesting") from None
    return shorter if oversized else body, oversized


def _parse_batch(body: bytes, limits: Limits) -> Any:
    try:
        return parse(body, limits)
    except Refused as refusal:
        if isinstance(refusal.__context__, json.JSONDecodeError | UnicodeError):
            raise
        deep, long = uuid.uuid4().hex, uuid.uuid4().hex
        try:
            document = json.loads(
                _without_depths(body, limits.nesting + 2, f'"{deep}"'),
                parse_constant=lambda _: None,
                parse_int=lambda digits: int(digits) if len(digits) <= sys.int_info.default_max_str_digits else long,
            )
        except (ValueError, RecursionError):
            raise refusal from None
        items = unwrap(document, limits)
        for index, text in enumerate(map(dump, items)):
            if deep in text or long in text:
                too_long = Refused("invalid_json", "A number has too many digits")
                items[index] = limits.exceeded("nesting") if deep in text else too_long
        if all(isinstance(item, Refused) for item in items):
            raise
        return document


def _without_depths(body: bytes, most: int, mark: str) -> bytes:
    """With the mark in the place of whatever is nested deeper than `most`."""
    pieces, depth, kept_from = [], 0, 0
    for token in islice(_BRACKET_OR_STRING.finditer(body), _MOST_TOKENS):
        if token.lastgroup == "opens" and (depth := depth + 1) == most + 1:
            pieces += [body[kept_from : token.start()], mark.encode()]
        elif token.lastgroup == "closes" and (depth := depth - 1) == most:
            kept_from = token.end()
    if depth > most:
        raise ValueError("Its end was not found")
    return b"".join([*pieces, body[kept_from:]])


def unwrap(document: Any, limits: Limits) -> list[Any]:
    if isinstance(document, dict) and "event" not in document and isinstance(document.get("events"), list):
        document = document["events"]
    items = document if isinstance(document, list) else [document]
    if len(items) > limits.request_items:
        raise limits.exceeded("request_items")
    return items


def split(body: bytes, limits: Limits) -> list[Any]:
    """The items of a body. A line of JSON Lines that cannot be read stays in its place, as a Refused."""
    try:
        document = parse_batch(body, limits)
    except Refused as refusal:
        if refusal.message == limits.exceeded("request_items").message:
            raise
        # Lines of a broken array or of an indented document are not items, even where one happens to parse.
        if body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"[", b"{\n", b"{\r")):
            raise
        items = _lines(body, limits)
        oversized = limits.exceeded("item_bytes").message
        if not any(isinstance(item, dict) or getattr(item, "message", None) == oversized for item in items):
            raise
        return items
    return unwrap(document, limits)


def _lines(body: bytes, limits: Limits) -> list[Any]:
    lines = list(islice(filter(bytes.strip, io.BytesIO(body)), limits.request_items + 1))
    if len(lines) > limits.request_items:
        raise limits.exceeded("request_items")
    items: list[Any] = []
    for line in lines:
        try:
            items.append(parse_item(line, limits))
        except Refused as refusal:
            # Not the exception itself, whose traceback would keep the body.
            items.append(Refused(refusal.code, refusal.message))
    return items
