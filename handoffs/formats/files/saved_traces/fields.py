"""Ids, times and values, in the ways that tools write them."""

import base64
import math
import re
from decimal import Decimal
from typing import Any

from handoffs.formats.otlp.spans import Span, parsed
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json, brief, fingerprint

_HEX = re.compile("[0-9a-f]+")
_BASE64 = re.compile(r"[\w+/]{11}=|[\w+/]{22}==", re.ASCII)
_NUMBER = re.compile(r"\d{1,20}(\.\d{1,20})?")
_KINDS = {"INTERNAL": 1, "SERVER": 2, "CLIENT": 3, "PRODUCER": 4, "CONSUMER": 5}
_UNITS = ((10**11, 10**9), (10**14, 10**6), (10**17, 10**3), (2**63, 1))
_DEEPEST = 32


def first(item: Json, *names: str) -> Any:
    return next((item[name] for name in names if item.get(name) not in (None, "")), None)


def text(value: object) -> str:
    """JSON can spell half of a surrogate pair, which nothing downstream can encode."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else text(value)
    if depth > _DEEPEST or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, dict):
        return {text(key): plain(each, depth + 1) for key, each in value.items()}
    return [plain(each, depth + 1) for each in value] if isinstance(value, list) else value


def trace_id(value: object) -> str:
    return _id(value, 32)


def span_id(value: object) -> str:
    return _id(value, 16)


def _id(value: object, digits: int) -> str:
    """Hex stays what it is, so that a span is the same in any format. Another id gets hex that stands for it."""
    if isinstance(value, int) and not isinstance(value, bool):
        value = f"{value:x}"
    if not isinstance(value, str) or (given := value.strip()).lower() in ("", "none", "null", "nan"):
        return ""
    if _BASE64.fullmatch(given):
        given = base64.urlsafe_b64decode(given).hex()
    bare = given.lower().removeprefix("0x").replace("-", "")
    return bare.zfill(digits) if len(bare) <= digits and _HEX.fullmatch(bare) else fingerprint(given)[:digits]


def number(value: object) -> Decimal | None:
    if isinstance(value, str):
        return Decimal(value.strip()) if _NUMBER.fullmatch(value.strip()) else None
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return Decimal(str(value)) if is_number and 0 <= value < 2**63 else None  # type: ignore[operator]


def unit_of(moment: Decimal) -> int:
    """The nanoseconds in one unit of a time since 1970, which is told by its size."""
    return next((unit for below, unit in _UNITS if moment < below), 1)


def nanoseconds(value: object) -> int:
    """0 for no time. Raises ValueError."""
    if value is None or value == "":
        return 0
    if isinstance(value, list) and len(value) == 2 and all(isinstance(each, int) and each >= 0 for each in value):
        return int(value[0] * 10**9 + value[1])
    if (moment := number(value)) is not None:
        return int(moment * unit_of(moment))
    try:
        return max(0, timestamps.parse(value) * 1000)
    except ValueError as error:
        raise ValueError(f"the time {brief(value, 40)} {error}") from None


def microseconds(value: object) -> int:
    """As nanoseconds. Raises ValueError."""
    if (amount := number(0 if value is None else value)) is None:
        raise ValueError(f"{brief(value, 40)} is not a number of microseconds")
    return int(amount * 1000)


def kind(value: object) -> int:
    if isinstance(value, int):
        return int(value) if value in _KINDS.values() else 0
    return _KINDS.get(re.split("[._]", text(value).upper())[-1], 0)


def is_error(code: object) -> bool:
    return code in (2, "2") or text(code).upper().endswith("ERROR")


def with_types(attributes: Json) -> Json:
    """For formats that hold numbers and lists as text. Only these are needed as what they were."""
    for name, value in attributes.items():
        if isinstance(value, str) and name.endswith((".langgraph_step", ".langgraph_triggers", "transom.watched")):
            attributes[name] = value if (found := parsed(value)) is None else found
    return attributes


def with_metadata(attributes: Json) -> Json:
    """Phoenix takes OpenInference's `metadata` apart, into attributes such as `metadata.langgraph_node`."""
    names = [name for name in attributes if name.startswith("metadata.")]
    if names and "metadata" not in attributes:
        attributes["metadata"] = {name.removeprefix("metadata."): attributes.pop(name) for name in names}
    return attributes


def read_tags(span: Span) -> Span:
    """Jaeger and Zipkin have no place for a scope or a status, which OpenTelemetry puts among the tags."""
    tags = with_types(span.attributes)
    scopes = [tags.pop(f"otel.{holder}.name", None) for holder in ("scope", "library")]
    span.scope = text(scopes[0] or scopes[1])
    code, error = tags.pop("otel.status_code", None), tags.pop("error", False)
    span.failed = is_error(code) or error not in (False, "false")
    span.status_message = text(tags.pop("otel.status_description", None) or (error != "true" and span.failed and error))
    for name in ("otel.scope.version", "otel.library.version", "internal.span.format"):
        tags.pop(name, None)
    return span
