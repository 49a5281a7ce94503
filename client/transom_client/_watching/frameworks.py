"""Switching on each framework's tracing when the app imports it, unless the app does so itself.

AutoGen, Google ADK, Strands and Microsoft Agent Framework trace unasked.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import wrapt
from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.sdk.trace import TracerProvider

from .notices import say


class _Instrumentor(NamedTuple):
    subject: str
    """What it traces, for people."""
    trigger: str
    """The module whose import calls for it."""
    library: str
    """The last part of its package's name, which OpenLLMetry's instrumentor for the same library shares."""
    name: str

    @property
    def module(self) -> str:
        return f"openinference.instrumentation.{self.library}"


_INSTRUMENTORS = [
    _Instrumentor("LangGraph and LangChain", "langchain_core", "langchain", "LangChainInstrumentor"),
    _Instrumentor("OpenAI Agents", "agents", "openai_agents", "OpenAIAgentsInstrumentor"),
    _Instrumentor("CrewAI", "crewai", "crewai", "CrewAIInstrumentor"),
    _Instrumentor("CrewAI's model calls", "crewai", "openai", "OpenAIInstrumentor"),
    _Instrumentor("smolagents", "smolagents", "smolagents", "SmolagentsInstrumentor"),
    _Instrumentor("the Claude Agent SDK", "claude_agent_sdk", "claude_agent_sdk", "ClaudeAgentSDKInstrumentor"),
]
# These are not set for the app: they would send its prompts to its other backends too.
_CONTENT_SETTINGS = {
    "google.adk": ("Google ADK", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY"),
    "agent_framework": ("Agent Framework", "ENABLE_SENSITIVE_DATA", "true"),
}

_settled: set[str] = set()
"""The libraries that need nothing more from us."""
_ours: dict[str, Any] = {}
"""The instrumentors that we switched on, by library."""


def trace_when_imported(provider: TracerProvider) -> None:
    _when_imported("opentelemetry.instrumentation.instrumentor", _give_way_to_the_app)
    for each in _INSTRUMENTORS:
        _when_imported(each.trigger, partial(_instrument, each, provider))
        _when_imported(each.module, partial(_instrument, each, provider))
    _when_imported("pydantic_ai", partial(_instrument_pydantic_ai, provider))
    for module, setting in _CONTENT_SETTINGS.items():
        _when_imported(module, partial(_mention_content, *setting))


def _when_imported(name: str, then: Callable[[ModuleType], None]) -> None:
    def guarded(module: ModuleType) -> None:
        try:
            then(module)
        except Exception as error:
            say(f"Tracing could not be switched on for {name}: {error!r}")

    wrapt.register_post_import_hook(guarded, name)


def _instrument(wanted: _Instrumentor, provider: TracerProvider, _imported: ModuleType) -> None:
    framework = sys.modules.get(wanted.trigger)
    # Many apps have a module of their own called `agents`.
    if framework is None or (wanted.trigger == "agents" and not hasattr(framework, "set_trace_processors")):
        return
    if wanted.library in _settled:
        return
    try:
        found = getattr(import_module(wanted.module), wanted.name, None)
    except ModuleNotFoundError as error:
        if not wanted.module.startswith(error.name or "?"):
            raise
        say(f"To watch {wanted.subject}: pip install {wanted.module.replace('.', '-').replace('_', '-')}")
        return
    # Importing it may have brought us here a second time. If it is half imported, its own hook is yet to come.
    if found is None or wanted.library in _settled:
        return
    _settled.add(wanted.library)
    instrumentor = found()
    # Without `exclusive_processor`, the one for OpenAI Agents would remove the app's other trace processors.
    instrumentor.instrument(
        tracer_provider=provider, exclusive_processor=False, raise_exception_on_conflict=True, by_transom=True
    )
    _ours[wanted.library] = instrumentor
    if wanted.trigger == "agents":
        _outlast_set_trace_processors(wanted.library)


def _give_way_to_the_app(module: ModuleType) -> None:
    """An instrumentor works once in a process, so ours must go for the app's provider and options to take effect."""

    def library_of(kind: type) -> str:
        return kind.__module__.partition(".instrumentation.")[2].partition(".")[0].removesuffix("_v2")

    def instrument(wrapped: Any, instrumentor: Any, args: Any, kwargs: Any) -> Any:
        if not kwargs.pop("by_transom", False):
            _settled.add(library := library_of(type(instrumentor)))
            if ours := _ours.pop(library, None):
                ours.uninstrument()
        return wrapped(*args, **kwargs)

    for kind in module.BaseInstrumentor.__subclasses__():
        if kind._instance and kind._instance.is_instrumented_by_opentelemetry:
            _settled.add(library_of(kind))
    wrapt.wrap_function_wrapper(module.BaseInstrumentor, "instrument", instrument)


def _outlast_set_trace_processors(library: str) -> None:
    """Apps call it to stop the upload to OpenAI, or to send elsewhere."""

    def set_processors(wrapped: Any, _provider: Any, args: Any, kwargs: Any) -> None:
        processors = [*(args[0] if args else kwargs["processors"])]
        if library in _ours and _ours[library]._processor not in processors:
            processors.append(_ours[library]._processor)
        wrapped(processors)

    if getattr(_ours[library], "_processor", None):
        wrapt.wrap_function_wrapper("agents.tracing.provider", "DefaultTraceProvider.set_processors", set_processors)


def _instrument_pydantic_ai(provider: TracerProvider, module: ModuleType) -> None:
    if not module.Agent._instrument_default:
        settings = module.InstrumentationSettings(tracer_provider=provider, meter_provider=NoOpMeterProvider())
        module.Agent.instrument_all(settings)


def _mention_content(framework: str, variable: str, value: str, _imported: ModuleType) -> None:
    if variable not in os.environ:
        say(f"{framework} leaves messages out of its spans unless told. To see them: export {variable}={value}")
