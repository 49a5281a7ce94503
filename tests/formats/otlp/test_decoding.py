import base64
import io

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from handoffs.formats import otlp
from tests.formats.otlp.memory import CAPTURES, bodies, spans

GOOD = {"traceId": "AB" * 16, "spanId": "CD" * 8, "name": "work", "startTimeUnixNano": "1790000000000000001"}


def request(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def as_json(body):
    """OTLP's JSON is protobuf's, but for hex ids and numbered enums."""

    def hexed(value, key=""):
        if isinstance(value, dict):
            return {key: hexed(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [hexed(item) for item in value]
        return base64.b64decode(value).hex() if key in ("traceId", "spanId", "parentSpanId") else value

    return hexed(MessageToDict(TracesData.FromString(body), use_integers_for_enums=True))


@pytest.mark.parametrize("name", CAPTURES)
def test_json_and_protobuf_give_the_same_records(name):
    assert [record for body in bodies(name) for record in otlp.from_json(as_json(body)).records] == spans(name)


def test_tempos_layout_with_base64_ids_and_named_enums():
    resources = MessageToDict(TracesData.FromString(b"".join(bodies("google-adk"))))["resourceSpans"]
    for resource in resources:
        resource["instrumentationLibrarySpans"] = [
            {"instrumentationLibrary": scoped["scope"], "spans": scoped["spans"]}
            for scoped in resource.pop("scopeSpans")
        ]
    assert otlp.is_otlp({"batches": resources})
    assert otlp.from_json({"batches": resources}).records == spans("google-adk")


def test_a_file_of_requests_is_read_up_to_a_cut():
    data, read = b"".join(bodies("langgraph")), []
    assert [r for piece in otlp.from_protobuf_file(io.BytesIO(data)) for r in piece.records] == spans("langgraph")
    with pytest.raises(otlp.Undecodable):
        read.extend(otlp.from_protobuf_file(io.BytesIO(data[:-10])))
    assert [record for piece in read for record in piece.records] == spans("langgraph")[:-1]


@pytest.mark.parametrize(
    "fault",
    [{"traceId": "00" * 16}, {"spanId": "abc"}, {"spanId": None}, {"traceId": "z" * 32}, {"startTimeUnixNano": "noon"}],
)
def test_a_bad_span_costs_no_neighbour(fault):
    decoded = otlp.from_json(request(GOOD | fault, GOOD | {"unknownField": 1}))
    assert [record.key for record in decoded.records] == [f"{'ab' * 16}/{'cd' * 8}"]
    assert len(decoded.rejected) == 1


def test_values_become_plain_json():
    values = {
        "count": {"intValue": "9007199254740993"},
        "ratio": {"doubleValue": "NaN"},
        "half": {"stringValue": "a\ud83d"},
        "nested": {
            "kvlistValue": {"values": [{"key": "k", "value": {"arrayValue": {"values": [{"boolValue": True}]}}}]}
        },
    }
    span = GOOD | {"attributes": [{"key": key, "value": value} for key, value in values.items()] + ["stray"]}
    (record,) = otlp.from_json(request(span)).records
    assert record.body["attributes"] == {"count": 2**53 + 1, "ratio": None, "half": "a?", "nested": {"k": [True]}}
    assert record.body["start"] == record.body["end"] == 1790000000000000001


@pytest.mark.parametrize("document", [[], "spans", {"resourceSpans": {"scopeSpans": []}}])
def test_json_of_another_shape_is_undecodable(document):
    with pytest.raises(otlp.Undecodable, match="not an OTLP trace request"):
        otlp.from_json(document)


def test_a_number_may_be_quoted_or_have_an_exponent():
    span = GOOD | {"kind": "3", "status": {"code": "2"}, "endTimeUnixNano": 1.8e18}
    (record,) = otlp.from_json(request(span)).records
    assert [record.body[key] for key in ("kind", "failed", "start", "end")] == [3, True, 179 * 10**16 + 1, 18 * 10**17]
