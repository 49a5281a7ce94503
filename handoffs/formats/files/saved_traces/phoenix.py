"""Phoenix's spans, from its REST API, its command or a data frame. It nests attributes, and keeps the kind apart."""

from collections.abc import Iterator
from typing import Any

from handoffs.formats.files.saved_traces import fields, flat
from handoffs.formats.otlp.frameworks.openinference import KIND
from handoffs.formats.otlp.spans import Span, mapping
from handoffs.protocol.json_values import Json

_KINDS = {"AGENT", "CHAIN", "EMBEDDING", "EVALUATOR", "GUARDRAIL", "LLM", "PROMPT", "RERANKER", "RETRIEVER", "TOOL"}
_COLUMN = "attributes."
_WHOLE = ("metadata", "tool.parameters", "input.value", "output.value")


def recognises(item: Json) -> bool:
    return flat.recognises(item) and ("context.span_id" in item or _kind(item) in (*_KINDS, "UNKNOWN"))


def rows(frame: Json) -> list[Json]:
    """Of a data frame that was saved column by column, as pandas does unless told otherwise."""
    ids = mapping(frame.get("context.span_id"))
    return [{name: mapping(column).get(row) for name, column in frame.items()} for row in ids]


def read(item: Json, around: Json) -> Span:
    span = flat.read(item, around)
    columns = {name.removeprefix(_COLUMN): each for name, each in item.items() if name.startswith(_COLUMN)}
    span.attributes = fields.with_metadata(dict(_flattened("", span.attributes | fields.plain(columns))))
    if _kind(item) in _KINDS:
        span.attributes.setdefault(KIND, _kind(item))
    return span


def _kind(item: Json) -> str:
    return fields.text(fields.first(item, "span_kind", "spanKind")).upper()


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and name.startswith("llm.") and any(isinstance(each, dict) for each in value):
        value = dict(enumerate(value))
    if isinstance(value, dict) and name not in _WHOLE:
        for key, each in value.items():
            yield from _flattened(f"{name}.{key}" if name else key, each)
    elif value is not None:
        # A column of counts with gaps in it is one of floats.
        yield name, int(value) if isinstance(value, float) and value.is_integer() else value
