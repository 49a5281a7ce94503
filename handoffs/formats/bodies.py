"""The body of a request or a frame: one item, an array, `{"events": [...]}` or JSON Lines, gzipped or not."""

import gzip
import io
import json
import zlib
from typing import IO, Any

from handoffs.protocol.refusals import Limits, Refused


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
    return body


def parse(text: bytes | str, limits: Limits) -> Any:
    """JSON, with the NaN and Infinity that Python writes read as null."""
    try:
        return json.loads(text, parse_constant=lambda _: None)
    except RecursionError:
        raise limits.exceeded("nesting") from None
    except ValueError as error:
        raise Refused("invalid_json", f"This is not JSON: {error}") from None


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
        document = parse(body, limits)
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
