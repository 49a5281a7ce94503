"""OTLP requests of one span, in JSON."""

import time

TRACE = "ab" * 16
AS_JSON = {"Content-Type": "application/json"}


def ended(name, attributes=(), trace=TRACE, scope="app", **fields):
    now = time.time_ns()
    span = {"traceId": trace, "spanId": "01" * 8, "name": name, "startTimeUnixNano": now, "endTimeUnixNano": now}
    span["attributes"] = [
        {"key": key, "value": {"boolValue" if value is True else "stringValue": value}}
        for key, value in dict(attributes).items()
    ]
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": [span | fields]}]}]}


def agent(name):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


def started(name, trace=TRACE):
    """An agent's start, as `transom-watch` reports it."""
    marks = {"logfire.span_type": "pending_span", "logfire.pending_parent_id": "0" * 16, "transom.watched": True}
    return ended(name, agent(name) | marks, trace, spanId="02" * 8, parentSpanId="01" * 8)
