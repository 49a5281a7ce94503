"""What all the payloads of a route have in common, and how one differs from that."""

import json
import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from handoffs.protocol.json_values import Json
from handoffs.protocol.redaction import REDACTED

ROOT = "payload"
MOST_LEVELS = 6
MOST_PATHS = 200
MOST_ITEMS = 100
"""Of the values at one path in a payload, the first half of these and the last half are looked at."""
MOST_KEYS = 100
"""An object with more is a table, and its keys are data."""

TYPE_WORDS = {"object": "an object", "array": "a list", "string": "text", "number": "a number", "boolean": "a boolean"}
_TYPES = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}
_LONGEST_KEY = 80
_DATA_KEY = re.compile(r"\d{3}|^\W*\d+$|(?=[a-f]*\d)[0-9a-f]{8}|\w@\w|://|[a-z]\d+[a-z]+\d+[a-z]+\d", re.IGNORECASE)
_PLAIN_KEY = re.compile(r"[^.\[\]`]+")
_MISSING = object()


class Shape(Struct, omit_defaults=True):
    """A value that was always there, never empty and of one type, with what was as steady inside it."""

    type: str
    fields: dict[str, "Shape"] = {}
    items: "Shape | None" = None


class Difference(NamedTuple):
    path: str
    found: str
    """`missing`, `null`, `empty` or a type."""
    expected: str


def shape_of(payload: Any) -> Shape | None:
    """Outer fields come first, so it is the innermost that the limit on paths leaves out."""
    root = _steady([payload])
    unvisited, paths = deque([(root, [payload], 1)] if root else []), 0
    while unvisited:
        shape, values, level = unvisited.popleft()
        inner: dict[str | None, list[Any]] = {}
        if shape.type == "array":
            inner = {None: _items(values)}
        elif shape.type == "object" and len(values[0]) <= MOST_KEYS:
            inner = {key: _field(values, key) for key in values[0] if _is_field_name(key)}
        for key, held in inner.items():
            if paths < MOST_PATHS and level <= MOST_LEVELS and (found := _steady(held)):
                if key is None:
                    shape.items = found
                else:
                    shape.fields[key] = found
                paths += 1
                unvisited.append((found, held, level + 1))
    return root


def differences(shape: Shape, payload: Any) -> list[Difference]:
    """One for each outermost path at fault."""
    found: list[Difference] = []
    _compare(shape, [_MISSING if payload is None else payload], [], found)
    return found


def without(shape: Shape, paths: set[str], here: str = ROOT) -> Shape | None:
    if here in paths:
        return None
    fields = ((key, without(each, paths, here + _step(key))) for key, each in shape.fields.items())
    items = shape.items and without(shape.items, paths, here + _step(None))
    return Shape(shape.type, {key: each for key, each in fields if each}, items)


def paths_of(shape: Shape, here: str = ROOT) -> Iterator[tuple[str, Shape]]:
    yield here, shape
    for key, each in shape.fields.items():
        yield from paths_of(each, here + _step(key))
    if shape.items:
        yield from paths_of(shape.items, here + _step(None))


def locate(payload: Any, path: str) -> str:
    """`payload.lines[3].sku` for `payload.lines[].sku`: the first place there that stands out from the others."""
    if "[]" not in path:
        return path
    places = _ends(list(_places(payload, path, ROOT, ROOT)))
    kinds = [_fault([value], kind := _TYPES.get(type(value), "")) or kind for _, value in places]
    odd = (kind for kind in kinds if kind not in TYPE_WORDS)
    return places[kinds.index(next(odd, None) or min(kinds, key=kinds.count))][0] if places else path


def is_within(path: str, outer: str) -> bool:
    return path == outer or path.startswith((f"{outer}.", f"{outer}["))


def path_of(outermost_key: str) -> str:
    return ROOT + _step(outermost_key)


def field_name(path: str) -> str:
    """`order.total` for `payload.order.total`."""
    return path.removeprefix(f"{ROOT}.")


def schema_requiring(shape: Shape, path: str, here: str = ROOT) -> Json:
    """A JSON Schema that asks for this one path as it usually is."""
    schema: Json = {"type": shape.type}
    if here == path:
        least = {"object": "minProperties", "array": "minItems", "string": "minLength"}.get(shape.type)
        return schema | ({least: 1} if least else {})
    for key, each in shape.fields.items():
        if is_within(path, inner := here + _step(key)):
            schema |= {"required": [key], "properties": {key: schema_requiring(each, path, inner)}}
    if shape.items and is_within(path, inner := here + _step(None)):
        schema["items"] = schema_requiring(shape.items, path, inner)
    return schema


def _compare(shape: Shape, values: list[Any], trail: list[str | None], found: list[Difference]) -> None:
    if fault := _fault(values, shape.type):
        found.append(Difference(ROOT + "".join(map(_step, trail)), fault, shape.type))
        return
    only = values[0] if len(values) == 1 and type(values[0]) is dict else {}
    for key, each in shape.fields.items():
        # Most fields are one sound number or text, and every packet that arrives comes this way.
        kind = _TYPES.get(type(value := only.get(key)))
        if kind == each.type and (
            kind in ("number", "boolean") or (type(value) is str and value and not value.isspace())
        ):
            continue
        _compare(each, _field(values, key), [*trail, key], found)
    if shape.items:
        _compare(shape.items, _items(values), [*trail, None], found)


def _places(value: Any, path: str, here: str, exactly: str) -> Iterator[tuple[str, Any]]:
    if here == path:
        yield exactly, value
    elif type(value) is list and is_within(path, inner := here + _step(None)):
        for index in _ends(list(range(len(value)))):
            yield from _places(value[index], path, inner, f"{exactly}[{index}]")
    elif type(value) is dict:
        key = next((key for key in value if is_within(path, here + _step(key))), None)
        if key is None:
            yield exactly + path.removeprefix(here), _MISSING
        else:
            yield from _places(value[key], path, here + _step(key), f"{exactly}.{key}")


def _fault(values: list[Any], expected: str) -> str | None:
    for value in values:
        kind = _TYPES.get(type(value))
        if kind != expected:
            if value != REDACTED:
                return kind or ("null" if value is None else "missing")
        elif (not value and kind not in ("number", "boolean")) or (kind == "string" and value.isspace()):
            return "empty"
    return None


def _steady(values: list[Any]) -> Shape | None:
    kind = _TYPES.get(type(values[0]))
    return Shape(kind) if kind and REDACTED not in values and not _fault(values, kind) else None


def _field(objects: list[Any], key: str) -> list[Any]:
    return [each.get(key, _MISSING) for each in objects if type(each) is dict]


def _items(lists: list[Any]) -> list[Any]:
    return _ends([item for each in lists if type(each) is list for item in _ends(each)])


def _ends(values: list[Any]) -> list[Any]:
    half = MOST_ITEMS // 2
    return values if len(values) <= MOST_ITEMS else values[:half] + values[-half:]


def _is_field_name(key: str) -> bool:
    """An id, a date or an address may be a key in every packet of a long run, and in none of the next."""
    return 0 < len(key) <= _LONGEST_KEY and key.isprintable() and not _DATA_KEY.search(key)


def _step(key: str | None) -> str:
    if key is None:
        return "[]"
    return f".{key}" if _PLAIN_KEY.fullmatch(key) else f"[{json.dumps(key, ensure_ascii=False)}]"
