"""Users' JSON Schemas. They come from agents, so they fetch nothing and cannot stall ingest."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import jsonschema_rs
from msgspec import Struct

from handoffs.protocol.json_values import brief, clean, depth, dump
from handoffs.protocol.redaction import is_redacted
from handoffs.protocol.schema_faults import Fault, FaultFinder, compiled, steps_of

_MAX_EXPLAINING_COST = 100_000
_DESCENDING = {"properties", "patternProperties", "additionalProperties", "items", "prefixItems", "contains"}
_SMALL_SCHEMA = 32 * 1024
_TYPE_WORDS = {
    "string": "text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}


class UnusableSchema(ValueError):
    pass


class Mismatch(Struct, frozen=True):
    path: str
    """Where in the value, such as `output.items[2].price`."""
    message: str


def check_schema(schema: Any, root: str) -> None:
    """Raises UnusableSchema with the path of the mistake."""
    _validator(dump(schema), root)


def mismatch(schema: Any, value: Any, root: str) -> Mismatch | None:
    """The first place at which the value breaks the schema. Raises UnusableSchema."""
    validator = _validator(dump(schema), "the schema")
    try:
        return _mismatch(validator, schema, value, root)
    except UnicodeEncodeError:
        # The validator takes only valid Unicode; a replacement character keeps every length the same.
        return _mismatch(validator, schema, json.loads(clean(json.dumps(value, ensure_ascii=False))), root)


def _validator(schema: str, root: str) -> Any:
    """Few large schemas are kept, so that the cache is bounded in bytes."""
    return (_small_validator if len(schema) <= _SMALL_SCHEMA else _large_validator)(schema, root)


def _compile(schema: str, root: str) -> Any:
    try:
        return compiled(json.loads(schema))
    except jsonschema_rs.ValidationError as error:
        raise UnusableSchema(brief(f"{_path(root, error.instance_path)}: {error.message}")) from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise UnusableSchema(brief(f"{root}: {error}")) from None


_small_validator, _large_validator = lru_cache(maxsize=256)(_compile), lru_cache(maxsize=8)(_compile)


def _mismatch(validator: Any, schema: Any, value: Any, root: str) -> Mismatch | None:
    if validator.is_valid(value):
        return None
    # is_valid remembers the references that it followed. Saying why does not, and can take exponential time.
    if _cost(schema, math.inf) <= _MAX_EXPLAINING_COST or _cost(schema, depth(value)) <= _MAX_EXPLAINING_COST:
        with suppress(RecursionError, LookupError, jsonschema_rs.ReferencingError, jsonschema_rs.ValidationError):
            if fault := FaultFinder(schema, validator).first(value):
                return _explain(fault, root)
            if is_redacted(value):
                return None
    return Mismatch(root, f"{root} does not match its schema")


def _explain(fault: Fault, root: str) -> Mismatch:
    path = _path(root, fault.at)
    if fault.keyword == "required":
        path = _path(path, [fault.wanted])
        return Mismatch(path, f"{path} is missing")
    faults = fault.alternatives or (fault,)
    # Of several alternatives, the one that was meant is of the value's type.
    meant = [each for each in faults if each.keyword != "type" or each.at != fault.at]
    if meant and fault.alternatives:
        return _explain(max(meant, key=lambda each: len(each.at)), root)
    if not meant:
        wanted = " or ".join(dict.fromkeys(_TYPE_WORDS[kind] for each in faults for kind in each.wanted))
        return Mismatch(path, f"{path} is {_describe(fault.value)}, not {wanted}")
    if not fault.message:
        return Mismatch(path, f"{path} does not match its schema")
    message = fault.message if len(fault.message) <= 200 else f"{fault.message[:60]} … {fault.message[-130:]}"
    return Mismatch(path, clean(f"{path}: {message}"))


def _describe(value: Any) -> str:
    if isinstance(value, str):
        return f'text ("{brief(value, 40)}")'
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return "missing or null" if value is None else brief(value, 40)


def _path(root: str, parts: Sequence[str | int]) -> str:
    return brief(root + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts))


def _cost(schema: Any, levels: float) -> float:
    """An upper bound on the subschemas visited for one value that is nested so many levels deep."""
    known: dict[tuple[int, float], float] = {}

    def visit(node: Any, left: float) -> float:
        if left < 0 or not isinstance(node, dict | list):
            return 0
        key = (id(node), left)
        if key not in known:
            known[key] = math.inf
            total = 1.0
            for name, child in node.items() if isinstance(node, dict) else enumerate(node):
                if name in ("$ref", "$dynamicRef", "$recursiveRef") and isinstance(child, str):
                    total += visit(_follow(schema, child), left)
                elif name not in ("$defs", "definitions") or node is not schema:
                    total += visit(child, left - (name in _DESCENDING))
            known[key] = total
        return known[key]

    try:
        return visit(schema, levels)
    except (LookupError, TypeError, ValueError, RecursionError):
        return math.inf


def _follow(schema: Any, reference: str) -> Any:
    for step in steps_of(reference):
        schema = schema[int(step) if isinstance(schema, list) else step]
    return schema
