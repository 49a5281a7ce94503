"""Finding the first place at which a value breaks a schema.

Under `anyOf` and `oneOf` the validator collects every error of every alternative, each with a copy of what it is
about. So it is asked why only of a small value. A large one is followed down to its first part that is not valid.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import jsonschema_rs

from handoffs.protocol.json_values import Json, brief, dump
from handoffs.protocol.redaction import REDACTED, is_redacted

SMALL = 4096
"""Characters of JSON."""

_BASE = "urn:transom:schema"
_CHOICES = ("anyOf", "oneOf")
_DRAFTS = {
    jsonschema_rs.Draft4Validator: (4, jsonschema_rs.Draft4),
    jsonschema_rs.Draft6Validator: (6, jsonschema_rs.Draft6),
    jsonschema_rs.Draft7Validator: (7, jsonschema_rs.Draft7),
    jsonschema_rs.Draft201909Validator: (2019, jsonschema_rs.Draft201909),
    jsonschema_rs.Draft202012Validator: (2020, jsonschema_rs.Draft202012),
}
_FOLLOWED = {"$ref", "allOf", *_CHOICES, "if", "then", "else", "dependentSchemas"}
_NOT_RULES = {"$schema", "$id", "id", "$anchor", "$defs", "definitions"}
_UNEVALUATED = {"unevaluatedProperties", "unevaluatedItems"}
_OF_THE_WHOLE = {
    "const": "{} was expected",
    "enum": "it is not one of {}",
    "minItems": "it has fewer than {} items",
    "maxItems": "it has more than {} items",
    "minProperties": "it has fewer than {} properties",
    "maxProperties": "it has more than {} properties",
    "uniqueItems": "it has non-unique elements",
    "contains": "too few or too many of its items are valid under 'contains'",
    "not": "it is valid under the schema of 'not'",
}

Path = tuple[str | int, ...]


class Fault(NamedTuple):
    at: Path
    """The path to the value, which for `required` is the object."""
    value: Any
    keyword: str
    wanted: Any = None
    """The types for `type`, and the name for `required`."""
    message: str = ""
    alternatives: tuple["Fault", ...] = ()
    """The first fault of each, for `anyOf` and `oneOf`."""


def compiled(schema: Any) -> Any:
    return jsonschema_rs.validator_for(schema, offline=True, pattern_options=jsonschema_rs.RegexOptions())


class FaultFinder:
    """A place is the path to a subschema. A redacted value might have been anything, so it is no fault."""

    def __init__(self, schema: Any, validator: Any) -> None:
        self._schema, self._class = schema, type(validator)
        self._draft, self._draft_code = _DRAFTS[self._class]
        self._validators: dict[Path, Any] = {(): validator}
        self._registry: jsonschema_rs.Registry | None = None

    def first(self, value: Any, place: Path = (), at: Path = ()) -> Fault | None:
        if value == REDACTED:
            return None
        validator = self._validator(place)
        if validator.is_valid(value):
            return None
        node = self._node(place)
        if not isinstance(value, dict | list) or not isinstance(node, dict) or len(dump(value)) <= SMALL:
            return _first_error(validator, value, at)
        if node.keys() & {"$dynamicRef", "$recursiveRef"} or (place and isinstance(node.get("$id"), str)):
            return Fault(at, value, "")
        if "$ref" in node and self._draft <= 7:
            return self.first(value, steps_of(node["$ref"]), at)
        found = self._own_fault(self._own_rules(node, place), value, at)
        found = found or next(filter(None, self._faults_below(node, value, place, at)), None)
        if found is None and node.keys() & _UNEVALUATED:
            # These depend on all the other keywords. Nothing else is at fault, so there is little to collect.
            return _first_error(validator, value, at)
        return found

    def _own_fault(self, rules: Json, value: Any, at: Path) -> Fault | None:
        """An error would hold a copy of the value, so the validator is asked why only of its outline."""
        if self._compile(rules).is_valid(value):
            return None
        length = len(value) if "additionalItems" in rules else 0
        outline = dict.fromkeys(value) if isinstance(value, dict) else [None] * length
        of_outline = {keyword: rule for keyword, rule in rules.items() if keyword not in _OF_THE_WHOLE}
        if found := _first_error(self._compile(of_outline), outline, at):
            return found
        for keyword in filter(rules.__contains__, _OF_THE_WHOLE):
            alone = {each: rules[each] for each in (keyword, "minContains", "maxContains") if each in rules}
            if not self._compile(alone).is_valid(value):
                return Fault(at, value, keyword, message=_OF_THE_WHOLE[keyword].format(brief(rules[keyword], 100)))
        return Fault(at, value, "")

    def _faults_below(self, node: Json, value: Any, place: Path, at: Path) -> Iterator[Fault | None]:
        for key, step in self._members(node, value) if isinstance(value, dict) else self._rows(node, value):
            yield self.first(value[key], place + step, (*at, key))
        if "$ref" in node:
            yield self.first(value, steps_of(node["$ref"]), at)
        for index in range(len(node.get("allOf", ()))):
            yield self.first(value, (*place, "allOf", index), at)
        for keyword in filter(node.__contains__, _CHOICES):
            faults = [self.first(value, (*place, keyword, index), at) for index in range(len(node[keyword]))]
            if all(faults):
                yield Fault(at, value, keyword, alternatives=tuple(filter(None, faults)))
            elif keyword == "oneOf" and faults.count(None) > 1:
                valid = [self._validator((*place, keyword, index)).is_valid(value) for index in range(len(faults))]
                if sum(valid) > 1:
                    yield Fault(at, value, keyword, message="it is valid under more than one schema of 'oneOf'")
        if "if" in node and self._draft >= 7:
            branch = "then" if self._validator((*place, "if")).is_valid(value) else "else"
            yield self.first(value, (*place, branch), at) if branch in node else None
        for keyword in ("dependencies", "dependentSchemas")[: 2 if self._draft >= 2019 else 1]:
            for name, rule in node.get(keyword, {}).items():
                if isinstance(value, dict) and name in value and not isinstance(rule, list):
                    yield self.first(value, (*place, keyword, name), at)

    def _members(self, node: Json, value: Json) -> Iterator[tuple[Any, Path]]:
        """Each key, with the step to each subschema that applies to it."""
        patterns = {each: compiled({"pattern": each}) for each in node.get("patternProperties", ())}
        for key in value:
            steps: list[Path] = [("properties", key)] if key in node.get("properties", ()) else []
            steps += [("patternProperties", text) for text, pattern in patterns.items() if pattern.is_valid(key)]
            if not steps and isinstance(node.get("additionalProperties"), dict):
                steps = [("additionalProperties",)]
            yield from ((key, step) for step in steps)

    def _rows(self, node: Json, value: list[Any]) -> Iterator[tuple[Any, Path]]:
        first, rest = "items", "additionalItems"
        if not isinstance(node.get("items"), list):
            first, rest = "prefixItems" if self._draft >= 2020 else "", "items"
        count = len(node.get(first, ())) if first else 0
        for index in range(len(value) if rest in node and node[rest] is not True else min(count, len(value))):
            yield index, (first, index) if index < count else (rest,)

    def _own_rules(self, node: Json, place: Path) -> Json:
        """The subschema without what `_faults_below` follows."""
        rules = {key: each for key, each in node.items() if key not in _FOLLOWED | _NOT_RULES | _UNEVALUATED}
        for keyword, rule in list(rules.items()):
            if keyword in ("properties", "patternProperties"):
                rules[keyword] = {name: {} for name in rule}
            elif keyword == "dependencies":
                rules[keyword] = {name: each for name, each in rule.items() if isinstance(each, list)}
            elif keyword in ("items", "prefixItems"):
                rules[keyword] = [{} for _ in rule] if isinstance(rule, list) else {}
            elif keyword in ("additionalProperties", "additionalItems") and rule is not False:
                del rules[keyword]
            elif keyword in ("not", "contains", "propertyNames") and isinstance(rule, dict) and '"$ref"' in dump(rule):
                rules[keyword] = _reference((*place, keyword))
        return rules

    def _validator(self, place: Path) -> Any:
        if place not in self._validators:
            node = self._node(place)
            self._validators[place] = compiled(node) if isinstance(node, bool) else self._compile(_reference(place))
        return self._validators[place]

    def _compile(self, rules: Json) -> Any:
        self._registry = self._registry or jsonschema_rs.Registry([(_BASE, self._schema)], draft=self._draft_code)
        return self._class(rules, registry=self._registry, offline=True, pattern_options=jsonschema_rs.RegexOptions())

    def _node(self, place: Path) -> Any:
        node = self._schema
        for step in place:
            node = node[int(step) if isinstance(node, list) else step]
        return node


def steps_of(reference: str) -> tuple[str, ...]:
    """Raises LookupError for any but a pointer within the schema."""
    start, *steps = unquote(reference).split("/")
    if start != "#":
        raise LookupError(reference)
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in steps)


def _reference(place: Path) -> Json:
    steps = (quote(str(step).replace("~", "~0").replace("/", "~1"), safe="") for step in place)
    return {"$ref": "/".join([f"{_BASE}#", *steps])}


def _first_error(validator: Any, value: Any, at: Path) -> Fault | None:
    if is_redacted(value):
        return next(filter(None, (_fault(each, at) for each in validator.iter_errors(value))), None)
    try:
        validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        return _fault(error, at)
    return None


def _fault(error: Any, at: Path) -> Fault | None:
    """None if it is about a redacted value."""
    if error.instance == REDACTED:
        return None
    kind = error.kind
    branches = [each for each in kind.context if each] if kind.name in _CHOICES else []
    faults = [next(filter(None, (_fault(each, at) for each in branch)), None) for branch in branches]
    if not all(faults):
        return None
    wanted = kind.value if kind.name in ("type", "required") else None
    path = (*at, *error.instance_path)
    return Fault(path, error.instance, kind.name, wanted, error.message, tuple(filter(None, faults)))
