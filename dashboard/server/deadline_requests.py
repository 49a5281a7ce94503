"""The requests that can meet a deadline, noted from the moment that they have come in whole."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import unquote

from handoffs import arrivals
from handoffs.protocol.json_values import clean
from handoffs.store import priority

_EVENTS = re.compile(rb"/api/v1/events/?")
_DECISION = re.compile(rb"/api/v1/escalations/.+/decision/?|/p/(?P<project>[^/]+)/inbox/.+/(decide|edit)/")


@contextmanager
def noted(method: bytes, path: bytes, authorization: bytes | None) -> Iterator[None]:
    """Around all of a request's waiting and answering."""
    with ExitStack() as stack:
        decision = _DECISION.fullmatch(path) if method == b"POST" else None
        if decision or (method == b"POST" and _EVENTS.fullmatch(path)):
            project = clean(unquote(decision["project"] or b"")) if decision else ""
            arrival = arrivals.begin(authorization or b"", project)
            arrivals.current.set(arrival)
            stack.callback(arrival.end)
        if decision:
            stack.enter_context(priority.urgent())
        yield
