"""Taking in spans, and keeping the events inferred from them true.

`requests` takes what an exporter sent, of which `foreseeing` works out what it can in the second process.
`spans` stores them with their facts. `planning` infers a trace outside the project's lock, and `applying` writes the
difference in bounded steps. `scheduling` decides when, `silence` ends traces, and `rereading` makes facts again.
"""

from handoffs.ingest.traces.applying import replacing
from handoffs.ingest.traces.requests import take_request
from handoffs.ingest.traces.scheduling import finish_import, infer_due, reinfer, take_spans
from handoffs.ingest.traces.silence import end_silent_traces, note_alive

__all__ = [
    "end_silent_traces",
    "finish_import",
    "infer_due",
    "note_alive",
    "reinfer",
    "replacing",
    "take_request",
    "take_spans",
]
