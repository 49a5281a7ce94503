"""Editing a proposal: a field for each property of its schema, or the whole of it as JSON.

A field whose text comes back as it went out is not parsed at all, so its value keeps its type and its last digit.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from typing import Any, Literal

from dashboard.display.json_exact import ABSENT, is_hidden, spelt_out
from handoffs.protocol.json_values import Json, brief

LONGEST_JSON = 200_000
_LONGEST_FIELD = 20_000
_MOST_FIELDS = 100
_MOST_CHOICES = 200
_WHOLE = "Write a whole number in digits alone, such as 1000."

Kind = Literal["text", "lines", "number", "choice", "json", "kept"]


class Unreadable(ValueError):
    """What was typed is no value. The message says why."""


@dataclass
class Field:
    path: tuple[str, ...]
    kind: Kind
    value: Any
    schema: Json
    required: bool
    choices: list[str] = field(default_factory=list)
    name: str = ""
    typed: str = ""
    error: str = ""

    @property
    def label(self) -> str:
        return spelt_out(brief(".".join(self.path), 200))

    @property
    def hint(self) -> str:
        return brief(self.schema.get("description") or "")

    @property
    def is_integer(self) -> bool:
        return _types(self.schema) - {"null"} == {"integer"}

    @property
    def initial(self) -> str:
        if self.value is ABSENT or self.kind == "kept" or (self.value is None and self.kind not in ("json", "choice")):
            return ""
        return self.value if self.kind in ("text", "lines") else as_json(self.value)

    def read(self) -> Any:
        is_text = self.kind in ("text", "lines")
        if is_text and self.typed:
            return self.typed
        if not self.typed.strip():
            if "null" in _types(self.schema):
                return None
            if self.required and is_text:
                return ""
            if self.required:
                raise Unreadable("This cannot be left empty.")
            return ABSENT
        if self.kind != "number":
            return from_json(self.typed)
        try:
            number = from_json(self.typed)
        except NotJson:
            number = None
        if type(number) not in (int, float):
            raise Unreadable("Write a number in digits, with a point for decimals and no separators, such as 1250.5.")
        if self.is_integer and type(number) is not int:
            raise Unreadable(_WHOLE)
        keeps_point = isinstance(self.value, float) and abs(number) < 2**53 and not self.is_integer
        return float(number) if keeps_point else number


class NotJson(Unreadable):
    pass


def as_json(value: Any) -> str:
    return spelt_out(json.dumps(value, indent=2, ensure_ascii=False))


def from_json(text: str) -> Any:
    """Stricter than JSON: what would be stored as something other than what was typed is refused."""
    try:
        return json.loads(text, parse_float=_exact_float, parse_constant=_no_constant, object_pairs_hook=_no_repeats)
    except json.JSONDecodeError as error:
        raise NotJson(f"This is not JSON: {error.msg}, at line {error.lineno}, column {error.colno}.") from None
    except Unreadable:
        raise
    except RecursionError:
        raise Unreadable("This is nested too deeply.") from None
    except (ValueError, ArithmeticError):
        raise Unreadable("A number has too many digits.") from None


def fields_for(schema: Any, proposal: Any) -> list[Field]:
    """None at all when the schema does not describe an object that a form can hold."""
    top = _resolved(schema, schema)
    if not isinstance(top.get("properties"), dict) or not isinstance(proposal, dict | None):
        return []
    fields = list(islice(_fields(schema, top, proposal or {}, ()), _MOST_FIELDS + 1))
    for index, each in enumerate(fields):
        each.name, each.typed = f"field-{index}", each.initial
    return fields if len(fields) <= _MOST_FIELDS else []


def edited(proposal: Any, fields: list[Field], form: Mapping[str, Any]) -> Any:
    """The proposal with what was typed. Raises Unreadable, having put each reason on its field."""
    result = deepcopy(proposal) or {}
    for each in fields:
        each.typed = form.get(each.name, each.initial).replace("\r\n", "\n")
        if each.kind == "kept" or each.typed == each.initial:
            continue
        holder = result
        for key in each.path[:-1]:
            holder = holder[key]
        try:
            if (value := each.read()) is ABSENT:
                holder.pop(each.path[-1], None)
            else:
                holder[each.path[-1]] = value
        except Unreadable as error:
            each.error = str(error)
    if faulty := [each.label for each in fields if each.error]:
        raise Unreadable(f"Check {', '.join(faulty)}.")
    return result


def check_whole_numbers(fields: list[Field], proposal: Any) -> None:
    """A schema takes 1e3 for an integer, and an agent would be handed 1000.0."""
    for each in fields:
        value = proposal
        for key in each.path:
            value = value.get(key) if isinstance(value, dict) else None
        if each.is_integer and isinstance(value, float) and repr(value) != repr(each.value):
            raise Unreadable(f"Check {each.label}. {_WHOLE}")


def _fields(root: Any, schema: Json, value: Json, path: tuple[str, ...]) -> Iterator[Field]:
    required = schema.get("required")
    for key in value | schema["properties"]:
        part, held = _resolved(root, schema["properties"].get(key)), value.get(key, ABSENT)
        if isinstance(held, dict) and isinstance(part.get("properties"), dict) and part["properties"]:
            yield from _fields(root, part, held, (*path, key))
            continue
        choices = _choices(part, held)
        kind = "choice" if choices else _kind(part, held)
        yield Field((*path, key), kind, held, part, isinstance(required, list) and key in required, choices)


def _choices(schema: Json, value: Any) -> list[str]:
    types, options = _types(schema), schema.get("enum")
    if not isinstance(options, list):
        options = [True, False] if types - {"null"} == {"boolean"} or (not types and isinstance(value, bool)) else []
    if not options or len(options) > _MOST_CHOICES:
        return []
    options = [*options, *([None] if "null" in types else []), *([] if value is ABSENT else [value])]
    texts = list(dict.fromkeys(map(as_json, options)))
    return [] if any("\n" in each or len(each) > 200 for each in texts) else texts


def _kind(schema: Json, value: Any) -> Kind:
    if value is not ABSENT and len(json.dumps(value, ensure_ascii=False)) > _LONGEST_FIELD:
        return "kept"
    held = {str: "string", int: "number", float: "number"}.get(type(value), "other")
    types = {"number" if each == "integer" else each for each in _types(schema)} - {"null"}
    if value is not ABSENT and value is not None:
        # A value of the wrong type is edited as JSON, where the type can be seen and mended.
        types.add(held)
    if types == {"number"}:
        return "number"
    text = value if isinstance(value, str) else ""
    if types != {"string"} or any(is_hidden(character) for character in set(text) - {"\n"}):
        return "json"
    return "lines" if "\n" in text or len(text) > 80 else "text"


def _types(schema: Json) -> set[str]:
    named = schema.get("type")
    return {each for each in (named if isinstance(named, list) else [named]) if isinstance(each, str)}


def _resolved(root: Any, schema: Any) -> Json:
    """A schema with its local reference followed, and "this or null", as pydantic writes an optional, made one."""
    nullable = False
    for _ in range(10):
        if not isinstance(schema, dict):
            return {}
        rest = {key: each for key, each in schema.items() if key not in ("$ref", "anyOf")}
        reference, options = schema.get("$ref"), schema.get("anyOf")
        if isinstance(reference, str) and reference.startswith("#/"):
            inner = root
            for step in reference.split("/")[1:]:
                inner = inner.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(inner, dict) else None
        elif isinstance(options, list) and len(options) == 2 and {"type": "null"} in options:
            inner, nullable = options[1 - options.index({"type": "null"})], True
        else:
            return schema | {"type": [*_types(schema), "null"]} if nullable else schema
        schema = inner | rest if isinstance(inner, dict) else rest
    return {}


def _exact_float(text: str) -> float:
    number = float(text)
    if len(text) > 400 or abs(number) == float("inf") or Decimal(repr(number)) != Decimal(text):
        raise Unreadable(f"{brief(text, 40)} cannot be stored exactly: it would become {number!r}.")
    return number


def _no_constant(text: str) -> None:
    raise NotJson(f"{text} is not a JSON value.")


def _no_repeats(pairs: list[tuple[str, Any]]) -> Json:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise Unreadable(f"The key {brief(repeated[0], 60)} appears twice.")
    return dict(pairs)
