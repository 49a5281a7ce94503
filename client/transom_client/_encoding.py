"""From the caller's objects to JSON and back, with checksums and schemas."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import rfc8785
from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

T = TypeVar("T")
Json = dict[str, Any]

_DECODER = json.JSONDecoder(parse_constant=lambda _: None)


def new_id() -> str:
    return os.urandom(12).hex()


def encode(value: Any, fallback: Callable[[Any], Any] | None = None) -> bytes:
    """`fallback` turns an object that is not data into some."""
    try:
        return to_json(value, by_alias=True, bytes_mode="base64", fallback=fallback)
    except PydanticSerializationError:
        # Text cut inside an emoji has no UTF-8 form, but can be escaped. This is slower, and raises other errors again.
        return json.dumps(copy(value, fallback)).encode()


def copy(value: Any, fallback: Callable[[Any], Any] | None = None) -> Any:
    """A copy made of JSON's types."""
    return to_jsonable_python(value, by_alias=True, bytes_mode="base64", fallback=fallback)


def decode(text: bytes | str) -> Any:
    # Transom reads NaN and Infinity as null, so a checksum has to as well.
    return _DECODER.decode(text if isinstance(text, str) else text.decode())


def checksum(payload: Any) -> str | None:
    """None for a payload with no canonical form, such as one with an integer above 2**53."""
    try:
        return "sha256:" + hashlib.sha256(rfc8785.dumps(payload)).hexdigest()
    except ValueError:
        return None


def schema_of(kind: Any) -> Any:
    """A JSON Schema as it is, or the schema of the JSON that instances of a type are sent as."""
    return kind if kind is None or isinstance(kind, (dict, bool)) else _schema_of_type(kind)


def parse_as(kind: type[T], value: Any) -> T:
    # From text, as a strict model takes dates and decimals as strings only there.
    parsed: T = _adapter(kind).validate_json(encode(value))  # type: ignore[arg-type]
    return parsed


@lru_cache(maxsize=256)
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


@lru_cache(maxsize=256)
def _schema_of_type(kind: Any) -> Json:
    return _adapter(kind).json_schema(mode="serialization")
