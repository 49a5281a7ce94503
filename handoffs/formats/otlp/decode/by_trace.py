"""A request as its traces, each decoded only when it is asked for, so that work on the first can begin at once."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from more_itertools import map_reduce

from handoffs.formats.otlp.decode import protobuf
from handoffs.formats.otlp.decode.request import PROTOBUF, from_request
from handoffs.formats.otlp.decode.result import Decoded
from handoffs.protocol.refusals import Limits


class SentTrace(NamedTuple):
    start: int
    id: str
    spans: int
    decode: Callable[[], Decoded]


def by_trace(body: bytes, content_type: str, limits: Limits) -> list[SentTrace]:
    """In order of their start. Raises Refused or Undecodable."""
    if content_type == PROTOBUF:
        if protobuf.has_more_spans(body, limits.request_items):
            raise limits.exceeded("request_items")
        return sorted(
            SentTrace(
                min(each[0].start_time_unix_nano for each in spans),
                key.hex(),
                len(spans),
                partial(protobuf.decode, spans),
            )
            for key, spans in map_reduce(protobuf.spans_of(body), lambda each: each[0].trace_id).items()
        )
    decoded = from_request(body, content_type, limits)
    found = [
        SentTrace(min(each.body["start"] for each in records), key, len(records), partial(Decoded, records))
        for key, records in map_reduce(decoded.records, lambda each: each.body["traceId"]).items()
    ]
    return sorted([*found, SentTrace(0, "", 0, partial(Decoded, [], decoded.rejected))])
