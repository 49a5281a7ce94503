"""What is past a limit is refused before it is built, and what is within one is read as it always was."""

import json
import tracemalloc
from contextlib import contextmanager

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from handoffs.formats.otlp.decode.request import JSON, PROTOBUF, from_request
from handoffs.formats.registry import read_item
from handoffs.formats.request_bodies import parse_item, split
from handoffs.protocol.refusals import MIB, Limits, Refused

LIMITS = Limits(item_bytes=MIB, request_items=100)
ROWS = b"[" + b"{}," * MIB + b"{}]"
"""It takes 75 MiB once it is parsed."""
LARGE = b'{"event":"custom","details":{"rows":%s}}' % ROWS
SMALL = b'{"event":"custom","details":{"n":NaN,"text":"NaN \\ud800 Infinity"}}'
READ = {"event": "custom", "details": {"n": None, "text": "NaN \ud800 Infinity"}}


@contextmanager
def unbuilt():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 30 * MIB
    finally:
        tracemalloc.stop()


def shown(items):
    return [each.message.partition("(")[2].rstrip(").") if isinstance(each, Refused) else each for each in items]


@pytest.mark.parametrize(
    "layout", [b"[%s,%s,%s,%s]", b' \n{"id": 1, "events": [ %s ,\n%s, %s,%s ]} ', b"%s\n%s\n%s\n%s"]
)
def test_an_oversized_item_is_refused_in_its_place(layout):
    body = layout % (SMALL, LARGE[: 2 * MIB].rpartition(b",")[0] + b"]}}", SMALL, LARGE)

    with unbuilt():
        assert shown(split(body, LIMITS)) == [READ, "TRANSOM_MAX_ITEM_BYTES"] * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_lone_oversized_item_is_refused(encoding):
    body = LARGE.decode().encode(encoding)

    with unbuilt():
        assert shown(split(body, LIMITS)) == ["TRANSOM_MAX_ITEM_BYTES"]
        with pytest.raises(Refused, match="TRANSOM_MAX_ITEM_BYTES"):
            parse_item(body, LIMITS)


def test_an_oversized_item_beside_one_that_no_parser_can_follow():
    body = b"[%s,%s]" % (b"[" * 5000 + b"]" * 5000, b'"%s"' % (b"x" * 2 * MIB))

    deep, large = split(body, LIMITS)

    assert json.dumps(deep).count("[") > LIMITS.nesting
    assert shown([large]) == ["TRANSOM_MAX_ITEM_BYTES"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (ROWS, "TRANSOM_MAX_REQUEST_ITEMS"),
        (b'{"events":%s}' % ROWS, "TRANSOM_MAX_REQUEST_ITEMS"),
        (b'{"rows":[%s{}]}\n' % (b"{}," * 10_000) * 101, "TRANSOM_MAX_REQUEST_ITEMS"),
        (LARGE[:-1], "not JSON"),
        (b"[%s,]" % LARGE, "not JSON"),
    ],
    ids=["array", "events", "lines", "cut off", "trailing comma"],
)
def test_a_whole_request_is_refused(body, cause):
    with unbuilt(), pytest.raises(Refused, match=cause):
        split(body, LIMITS)


@pytest.mark.parametrize(
    "item",
    [
        json.dumps({"rows": [[1]] * 100_000}, indent=4),
        json.dumps({"text": "é" * 500_000}),
        '{"text": "%s"}' % ("\\/" * 1_000_000),
        '{"rows": [%s1]}' % ("1.500000," * 200_000),
    ],
    ids=["indented", "escaped", "slashes", "padded"],
)
def test_spelling_does_not_count_against_an_item(item):
    assert len(item) > LIMITS.item_bytes
    assert split(item.encode(), LIMITS) == [json.loads(item)]


def request(content_type, resources, spans, padding=0):
    ids = {"traceId": "1" * 32, "spanId": "1" * 16, "name": "x" * padding}
    if content_type == JSON:
        return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [ids] * spans}]}] * resources}).encode()
    span = {"trace_id": b"1" * 16, "span_id": b"1" * 8, "name": ids["name"]}
    scope = {"scope": {"name": "a"}, "schema_url": "b", "spans": [span] * spans}
    resource = {"resource": {}, "schema_url": "c", "scope_spans": [scope]}
    return TracesData(resource_spans=[resource]).SerializeToString() * resources


@pytest.mark.parametrize("content_type", [JSON, PROTOBUF])
@pytest.mark.parametrize(("resources", "spans"), [(1, 100_000), (1_000, 100), (100_000, 1)])
def test_too_many_spans_are_refused(content_type, resources, spans):
    body = request(content_type, resources, spans)

    with unbuilt(), pytest.raises(Refused, match="TRANSOM_MAX_REQUEST_ITEMS"):
        from_request(body, content_type, LIMITS)


@pytest.mark.parametrize("content_type", [JSON, PROTOBUF])
@pytest.mark.parametrize(("resources", "spans"), [(1, 100), (100, 1)])
def test_as_many_spans_as_the_limit_are_read(content_type, resources, spans):
    assert len(from_request(request(content_type, resources, spans, 20_000), content_type, LIMITS).records) == 100


def test_bytes_that_are_not_utf8_do_not_cost_a_large_request_its_spans():
    body = request(JSON, 1, 100, 20_000).replace(b"xxx", b"\xff", 1)

    assert len(from_request(body, JSON, LIMITS).records) == 100


def test_a_long_list_is_refused_at_its_first_wrong_element():
    details = {"target": "b", "objective": "c", "consumes": [None] * 200_000}
    item = {"event": "packet.created", "packetId": "p", "actor": "a", "details": details}

    with unbuilt():
        assert "details.consumes[0] must be text" in read_item(item, Limits()).message
