"""The body of a request or a frame: one item, an array, `{"events": [...]}` or JSON Lines, gzipped or not."""

import gzip
import io
import json
import re
import sys
import uuid
import zlib
from itertools import islice
from typing import IO, Any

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
        raise Refused("invalid_json", f"This is not JSON: {error}") from None


def parse_batch(body: bytes, limits: Limits) -> Any:
    """Like `parse`, but an item that is JSON and yet beyond Python's parser stays in its place, as a Refused."""
    try:
        return parse(body, limits)
    except Refused as refusal:
        if isinstance(refusal.__context__, json.JSONDecodeError | UnicodeError):
            raise
        deep, long = uuid.uuid4().hex, uuid.uuid4().hex
        try:
            document = json.loads(
                _without_depths(body, limits.nesting + 2, deep),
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
    """With a string in the place of whatever is nested deeper than `most`."""
    pieces, depth, kept_from = [], 0, 0
    for token in islice(_BRACKET_OR_STRING.finditer(body), _MOST_TOKENS):
        if token.lastgroup == "opens" and (depth := depth + 1) == most + 1:
            pieces += [body[kept_from : token.start()], f'"{mark}"'.encode()]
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
    except Refused:
        # Lines of a broken array or of an indented document are not items, even where one happens to parse.
        if body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"[", b"{\n", b"{\r")):
            raise
        items = _lines(body, limits)
        if not any(isinstance(item, dict) for item in items):
            raise
        return items
    return unwrap(document, limits)


def _lines(body: bytes, limits: Limits) -> list[Any]:
    items: list[Any] = []
    for line in filter(bytes.strip, io.BytesIO(body)):
        if len(items) == limits.request_items:
            raise limits.exceeded("request_items")
        try:
            items.append(parse(line, limits))
        except Refused as refusal:
            items.append(refusal)
    return items
