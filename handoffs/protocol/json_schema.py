"""Users' JSON Schemas. They come from agents, so they fetch nothing and cannot stall ingest."""

import json
import math
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
from msgspec import Struct

from handoffs.protocol.json_values import brief, clean, depth, dump
from handoffs.protocol.redaction import REDACTED, is_redacted

_MAX_EXPLAINING_COST = 100_000
_DESCENDING = {"properties", "patternProperties", "additionalProperties", "items", "prefixItems", "contains"}
_CHOICES = ("anyOf", "oneOf")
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


@lru_cache(maxsize=256)
def _validator(schema: str, root: str) -> Any:
    try:
        return jsonschema_rs.validator_for(
            json.loads(schema), offline=True, pattern_options=jsonschema_rs.RegexOptions()
        )
    except jsonschema_rs.ValidationError as error:
        raise UnusableSchema(brief(f"{_path(root, error.instance_path)}: {error.message}")) from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise UnusableSchema(brief(f"{root}: {error}")) from None


def _mismatch(validator: Any, schema: Any, value: Any, root: str) -> Mismatch | None:
    if validator.is_valid(value):
        return None
    # is_valid remembers the references that it followed. validate does not, and can take exponential time.
    if _cost(schema, depth(value)) <= _MAX_EXPLAINING_COST:
        if is_redacted(value):
            real = (error for error in validator.iter_errors(value) if not _is_about_redacted(error))
            return next((_explain(error, root) for error in real), None)
        try:
            validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            return _explain(error, root)
    return Mismatch(root, f"{root} does not match its schema")


def _is_about_redacted(error: Any) -> bool:
    """A redacted value might have been anything, so it breaks no schema."""
    branches = error.kind.context if error.kind.name in _CHOICES else ()
    return error.instance == REDACTED or any(branch and all(map(_is_about_redacted, branch)) for branch in branches)


def _explain(error: Any, root: str) -> Mismatch:
    path = _path(root, error.instance_path)
    if error.kind.name == "required":
        path = _path(path, [error.kind.value])
        return Mismatch(path, f"{path} is missing")
    faults = [branch[0] for branch in error.kind.context if branch] if error.kind.name in _CHOICES else [error]
    # Of several alternatives, the one that was meant is of the value's type.
    meant = [each for each in faults if each.kind.name != "type" or each.instance_path != error.instance_path]
    if meant and error.kind.name in _CHOICES:
        return _explain(max(meant, key=lambda each: len(each.instance_path)), root)
    if faults and not meant:
        wanted = " or ".join(dict.fromkeys(_TYPE_WORDS[kind] for each in faults for kind in each.kind.value))
        return Mismatch(path, f"{path} is {_describe(error.instance)}, not {wanted}")
    message = error.message if len(error.message) <= 200 else f"{error.message[:60]} … {error.message[-130:]}"
    return Mismatch(path, clean(f"{path}: {message}"))


def _describe(value: Any) -> str:
    if isinstance(value, str):
        return f'text ("{brief(value, 40)}")'
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return "missing or null" if value is None else brief(value, 40)


def _path(root: str, parts: list[str | int]) -> str:
    return brief(root + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts))


def _cost(schema: Any, levels: int) -> float:
    """An upper bound on the subschemas visited for one value that is nested so many levels deep."""
    known: dict[tuple[int, int], float] = {}

    def visit(node: Any, left: int) -> float:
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
    start, *steps = unquote(reference).split("/")
    if start != "#":
        raise LookupError(reference)
    for step in steps:
        schema = schema[int(step) if isinstance(schema, list) else step.replace("~1", "/").replace("~0", "~")]
    return schema
