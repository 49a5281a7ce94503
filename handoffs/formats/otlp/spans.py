"""A span as it is kept in a record, and the plain ways of reading its attributes."""

from typing import Any

import msgspec
from msgspec import Struct

from handoffs.formats.records import Record

FORMAT = "otlp"

REDACTED = "__REDACTED__"
"""What OpenInference writes in place of content that it was told to hide."""


class SpanEvent(Struct):
    name: str
    time: int
    attributes: dict[str, Any]


class Span(Struct, rename="camel", omit_defaults=True):
    """Times are nanoseconds since the epoch, ids are lower-case hex, and attributes are plain JSON values."""

    trace_id: str
    span_id: str
    name: str
    start: int
    end: int
    attributes: dict[str, Any]
    scope: str
    resource: dict[str, Any]
    kind: int = 0
    parent_span_id: str | None = None
    remote_parent: bool = False
    failed: bool = False
    status_message: str = ""
    events: list[SpanEvent] = []
    links: list[list[str]] = []
    """Each a trace id and a span id."""

    @classmethod
    def of(cls, record: Record) -> "Span":
        return msgspec.convert(record.body, cls)

    def record(self, group: str) -> Record:
        return Record(FORMAT, self.key, msgspec.to_builtins(self), group=group)

    @property
    def key(self) -> str:
        return span_key(self.trace_id, self.span_id)

    @property
    def parent(self) -> str | None:
        return span_key(self.trace_id, self.parent_span_id) if self.parent_span_id else None

    def text(self, *names: str) -> str | None:
        """The first of these attributes that says something."""
        for name in names:
            value = self.attributes.get(name)
            if isinstance(value, str):
                if value and value != REDACTED:
                    return value
            elif value is not None:
                return msgspec.json.encode(value).decode()
        return None

    def json(self, name: str) -> Any:
        """An attribute that is structured, or JSON in a string. None if it is absent or was cut short."""
        value = self.attributes.get(name)
        return parsed(value) if isinstance(value, str) else value

    def amount(self, name: str) -> float | None:
        return amount(self.attributes.get(name))

    def exception(self) -> tuple[str, str]:
        """The class, without its module, and the message of the last exception recorded."""
        for event in reversed(self.events):
            if event.name == "exception":
                kind, message = (str(event.attributes.get(f"exception.{part}") or "") for part in ("type", "message"))
                return kind.rpartition(".")[2], message
        return self.text("error.type") or "", ""


def span_key(trace_id: str, span_id: str) -> str:
    return f"{trace_id}/{span_id}"


def parsed(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def amount(value: object) -> float | None:
    """A count or a cost, which some exporters write as text."""
    number = parsed(value) if isinstance(value, str) and len(value) < 30 else value
    return number if isinstance(number, int | float) and not isinstance(number, bool) and 0 <= number < 2**32 else None
