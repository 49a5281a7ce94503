"""The traces of the tutorial's refund desk on real LangGraph. `tests/frameworks/check --record-demo` records them."""

import gzip
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from handoffs.formats.otlp.decode.protobuf import from_protobuf
from handoffs.formats.otlp.spans import Span
from handoffs.formats.records import Record

_FILE = Path(__file__).with_name("refund_desk.pb.gz")


class RecordedRun(NamedTuple):
    spans: list[Span]
    """The earliest first, which is the root."""

    @property
    def run_id(self) -> str:
        return str(self.spans[0].attributes["session.id"])

    @property
    def release(self) -> str:
        return str(self.spans[0].resource["service.version"])

    def starting_at(self, at: int) -> list[Record]:
        shift = at * 1000 - self.spans[0].start
        return [
            structs.replace(
                span,
                start=span.start + shift,
                end=span.end + shift,
                events=[structs.replace(event, time=event.time + shift) for event in span.events],
            ).record(span.trace_id)
            for span in self.spans
        ]


def recorded_runs() -> list[RecordedRun]:
    """The earliest first."""
    spans = map(Span.of, from_protobuf(gzip.decompress(_FILE.read_bytes())).records)
    traces: defaultdict[str, list[Span]] = defaultdict(list)
    for span in sorted(spans, key=lambda each: each.start):
        traces[span.trace_id].append(span)
    return [RecordedRun(each) for each in traces.values()]
