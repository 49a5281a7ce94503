"""Hearing of every span, while the app's own tracing stays as it was.

The global tracer provider is left unset, because it can be set only once and the app may yet want to. Until it does,
tracers use a provider of our own. So do the instrumentors that we switch on, whose spans no other backend asked for.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakSet

import wrapt
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider

from .sender import EXIT_SECONDS, Sender

_DEFAULT_LIMIT = 128
# What CrewAI reports to its makers, through a provider of its own.
_TELEMETRY = "crewai.telemetry"

_joined: WeakSet[object] = WeakSet()


class _Processor(SpanProcessor):
    def __init__(self, sender: Sender, private: bool) -> None:
        self._sender, self._private = sender, private

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if not (span.instrumentation_scope and span.instrumentation_scope.name == _TELEMETRY):
            self._sender.started(span, self._private)

    def on_end(self, span: ReadableSpan) -> None:
        if not (span.instrumentation_scope and span.instrumentation_scope.name == _TELEMETRY):
            self._sender.ended(span)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        # The app asks about its own backend, which needs the rest of the time.
        self._sender.flush(min(timeout_millis / 2000, EXIT_SECONDS), patient=False)
        return True


def join_all(sender: Sender) -> TracerProvider:
    """Join the global provider and each that is made from now on. Returns our own."""
    own = TracerProvider(shutdown_on_exit=False)
    join(own, sender, private=True)
    join(trace.get_tracer_provider(), sender)

    def make_and_join(make: Any, provider: TracerProvider, args: Any, kwargs: Any) -> None:
        make(*args, **kwargs)
        join(provider, sender)

    wrapt.wrap_function_wrapper(TracerProvider, "__init__", make_and_join)
    _stand_in(own)
    return own


def join(provider: Any, sender: Sender, private: bool = False) -> None:
    # Logfire wraps the SDK's provider.
    provider = getattr(provider, "provider", provider)
    if provider in _joined or not hasattr(provider, "add_span_processor"):
        return
    _joined.add(provider)
    provider.add_span_processor(_Processor(sender, private))
    # A message takes several attributes, or an event. Tracers that exist already share this object.
    limits = getattr(provider, "_span_limits", None)
    for name in ("max_span_attributes", "max_events", "max_links"):
        if getattr(limits, name, None) == _DEFAULT_LIMIT:
            setattr(limits, name, None)


def _stand_in(own: TracerProvider) -> None:
    find_tracer = vars(trace.ProxyTracer)["_tracer"].fget

    def tracer(proxy: Any) -> Any:
        found = find_tracer(proxy)
        if found is not proxy._noop_tracer:
            return found
        if "_stand_in" not in vars(proxy):
            name, version = proxy._instrumenting_module_name, proxy._instrumenting_library_version
            proxy._stand_in = own.get_tracer(name, version, proxy._schema_url, proxy._attributes)
        return proxy._stand_in

    trace.ProxyTracer._tracer = property(tracer)  # type: ignore[assignment, method-assign]
