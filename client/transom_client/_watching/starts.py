"""Saying that a span has started, in the form of Logfire's pending spans."""

from __future__ import annotations

import json
import sys
from contextlib import suppress
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

_LANGCHAIN = "openinference.instrumentation.langchain"
_GRAPH_KEYS = ("langgraph_", "thread_id", "checkpoint_ns", "lc_agent_name", "ls_")
_RUN_KINDS = ("llm", "tool", "retriever", "embedding")

Attributes = dict[str, Any]


def start_marks(parent: SpanContext | None) -> Attributes:
    return {
        "logfire.span_type": "pending_span",
        "logfire.pending_parent_id": f"{parent.span_id if parent else 0:016x}",
        "transom.watched": True,
    }


def early_attributes(spans: list[ReadableSpan]) -> dict[int, Attributes]:
    """By span id, what LangChain's instrumentor knows already and would write only at the end.

    This reads the instrumentor's private state. If that moves, a start has only its name and its parent.
    """
    wanted = {
        span.context.span_id
        for span in spans
        if span.instrumentation_scope and span.instrumentation_scope.name == _LANGCHAIN
    }
    found: dict[int, Attributes] = {}
    if wanted:
        with suppress(Exception):
            tracer = sys.modules[_LANGCHAIN].LangChainInstrumentor()._tracer
            for run_id, span in tracer._spans_by_run.copy().items():
                if (span_id := span.get_span_context().span_id) in wanted and (run := tracer.run_map.get(str(run_id))):
                    # The mask is how the instrumentor honours OPENINFERENCE_HIDE_INPUTS and the like.
                    masked = {key: span._self_config.mask(key, value) for key, value in _of_run(run).items()}
                    found[span_id] = {key: value for key, value in masked.items() if value is not None}
    return found


def _of_run(run: Any) -> Attributes:
    metadata = dict((run.extra or {}).get("metadata") or {})
    kind = "agent" if "agent" in run.name.lower() else run.run_type if run.run_type in _RUN_KINDS else "chain"
    session = metadata.get("session_id") or metadata.get("conversation_id") or metadata.get("thread_id")
    graph = {key: value for key, value in metadata.items() if str(key).startswith(_GRAPH_KEYS)}
    attributes = {
        "openinference.span.kind": kind.upper(),
        "metadata": json.dumps(graph, default=str),
        "session.id": str(session) if session else None,
        "llm.model_name": metadata.get("ls_model_name") if run.run_type == "llm" else None,
        "tool.name": run.name if run.run_type == "tool" else None,
    }
    # The node is running, and may change its state while this reads it.
    with suppress(Exception):
        writer = sys.modules[f"{_LANGCHAIN}._tracer"]
        attributes.update(writer._as_input(writer._convert_io(run.inputs)))
    return {key: value for key, value in attributes.items() if value is not None}
