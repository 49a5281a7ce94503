"""The parts of a JSON Schema, and the keywords in them that a validator would pass over."""

from collections.abc import Iterator
from typing import Any

from handoffs.protocol.json_values import Json

_NAMING_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
_HOLDING_SCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
_KEYWORDS = {
    *_NAMING_SCHEMAS,
    *_HOLDING_SCHEMAS,
    *("type", "enum", "const", "required", "dependentRequired", "minProperties", "maxProperties"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains"),
    *("$schema", "$id", "$ref", "$anchor", "$dynamicRef", "$dynamicAnchor", "$comment"),
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
}


def subschemas(schema: Any, path: str) -> Iterator[tuple[str, Json]]:
    """The schema and each one within it, with their paths."""
    if isinstance(schema, list):
        for place, each in enumerate(schema):
            yield from subschemas(each, f"{path}[{place}]")
    elif isinstance(schema, dict):
        yield path, schema
        for keyword, value in schema.items():
            if keyword in _HOLDING_SCHEMAS:
                yield from subschemas(value, f"{path}.{keyword}")
            elif keyword in _NAMING_SCHEMAS and isinstance(value, dict):
                for name, each in value.items():
                    yield from subschemas(each, f"{path}.{keyword}.{name}")


def unknown_keyword(schema: Any, root: str) -> str | None:
    """The path of the first one."""
    unknown = (f"{path}.{key}" for path, part in subschemas(schema, root) for key in part if key not in _KEYWORDS)
    return next(unknown, None)
