"""What comes of decoding OTLP, whichever its encoding."""

from msgspec import Struct

from handoffs.formats.otlp.frameworks import autogen
from handoffs.formats.otlp.span_facts import group_of
from handoffs.formats.otlp.spans import Span
from handoffs.formats.records import Record

_LATEST = 2**63 - 1


class Undecodable(ValueError):
    """The data is not OTLP at all, so nothing in it can be kept."""


class Decoded(Struct):
    records: list[Record] = []
    rejected: list[str] = []
    """One reason for each span that was left out."""

    def keep(self, span: Span) -> None:
        for name, value, digits in (("traceId", span.trace_id, 32), ("spanId", span.span_id, 16)):
            if len(value) != digits or not value.strip("0"):
                self.rejected.append(f"Span {span.name[:80]!r} needs a {name} of {digits // 2} bytes, not all zero.")
                return
        if span.parent_span_id and (len(span.parent_span_id) != 16 or not span.parent_span_id.strip("0")):
            span.parent_span_id = None
        span.start = min(span.start or span.end, _LATEST)
        span.end = min(max(span.start, span.end), _LATEST)
        if span.links:
            span.links = [link for link in span.links if (len(link[0]), len(link[1])) == (32, 16)]
        # AutoGen's messages are traces of their own, which must go when their conversation is deleted.
        team = autogen.addressed_team(span)
        self.records.append(span.record(group_of(team) if team else span.trace_id))
