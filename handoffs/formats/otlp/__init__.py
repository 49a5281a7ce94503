"""OpenTelemetry traces: decode them to records, read each span into facts, and infer handoffs from those."""

from handoffs.formats.otlp.decode.json import RESOURCE_LISTS, from_json, is_otlp
from handoffs.formats.otlp.decode.protobuf import from_protobuf, from_protobuf_file
from handoffs.formats.otlp.decode.result import Decoded, Undecodable
from handoffs.formats.otlp.frameworks import read_call
from handoffs.formats.otlp.span_facts import group_of
from handoffs.formats.otlp.spans import FORMAT

__all__ = [
    "FORMAT",
    "RESOURCE_LISTS",
    "Decoded",
    "Undecodable",
    "from_json",
    "from_protobuf",
    "from_protobuf_file",
    "group_of",
    "is_otlp",
    "read_call",
]
