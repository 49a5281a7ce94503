"""Finding again, in the spans, the data that facts only refer to."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from handoffs.formats.otlp import frameworks, messages
from handoffs.formats.otlp.span_facts import SpanFacts, Value
from handoffs.formats.otlp.spans import Span
from handoffs.formats.records import Record

_GIVEN = "given "
_MOST_SPANS = 10_000


def given_to(call: SpanFacts) -> Value | None:
    """What a model call's messages gave its agent to work on. That is costly to find, so few are ever looked up."""
    return Value(digest=_GIVEN + call.record, record=call.record) if call.notes.get("messages") else None


class Contents:
    def __init__(self, find: Callable[[Collection[str]], Iterable[Record]]) -> None:
        self._find = find
        self._spans: dict[str, Span | None] = {}
        self._data: dict[str, Any] = {}

    def read(self, record: Record) -> list[SpanFacts]:
        """The facts of a span, whose data stays at hand."""
        span = self._spans[record.key] = Span.of(record)
        return frameworks.read(span, self._data)

    def prefetch(self, values: Iterable[Value]) -> None:
        missing = {each.record for each in values if each.digest not in self._data}.difference(self._spans)
        self._spans |= dict.fromkeys(missing)
        for record in self._find(missing) if missing else ():
            self.read(record)

    def forget_spans(self) -> None:
        """To keep memory bounded on a long trace. Whatever is needed after this is read again."""
        if len(self._spans) > _MOST_SPANS:
            self._spans, self._data = {}, {}

    def get(self, value: Value) -> Any:
        if value.digest not in self._data:
            self.prefetch([value])
        if value.digest.startswith(_GIVEN):
            return messages.given(self._inputs(value.record))
        data = self._data.get(value.digest)
        return {value.field: data} if value.field and data is not None else data

    def prompt(self, call: SpanFacts) -> list[Any]:
        self.prefetch([Value(record=call.record)])
        return [each["content"] for each in messages.read_messages(self._inputs(call.record))]

    def _inputs(self, record: str) -> Any:
        span = self._spans.get(record)
        return messages.inputs(span) if span else None
