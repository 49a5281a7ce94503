"""OpenTelemetry traces: decode them to records, and infer handoffs from those.

A framework's module reads one span at a time into the terms of `readings`. `gathering` joins spans into spells of work,
`seating` holds the rules for which packet each spell works on, `placing` applies them to whatever changed, and
`telling` writes the events.
"""

from handoffs.formats.otlp.decode.json import RESOURCE_LISTS, from_json, is_otlp
from handoffs.formats.otlp.decode.protobuf import from_protobuf, from_protobuf_file
from handoffs.formats.otlp.decode.result import Decoded, Undecodable
from handoffs.formats.otlp.inference import infer, runs_by_trace, runs_of
from handoffs.formats.otlp.notes import group_of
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
    "infer",
    "is_otlp",
    "runs_by_trace",
    "runs_of",
]
