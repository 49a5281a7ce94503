"""The console exporter and Phoenix drop a span's scope, by which frameworks are told apart. This finds it again.

Some spans show whose they are. The others take the scope of such a span in their trace, if they could be its kin.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from handoffs.formats.otlp.frameworks.openinference import KIND
from handoffs.formats.otlp.spans import Span

_OPERATION = "gen_ai.operation.name"
_OPENAI_AGENTS = re.compile(r"turn|response|generation|Agent workflow|handoff to .+")


class _Sign(NamedTuple):
    scope: str
    shows: Callable[[Span], bool]
    fits: Callable[[Span], bool]


def _has(*prefixes: str) -> Callable[[Span], bool]:
    return lambda span: any(name.startswith(prefixes) for name in span.attributes)


def _provider(span: Span) -> str | None:
    return span.text("gen_ai.provider.name", "gen_ai.system")


_SIGNS = (
    _Sign(
        "openinference.instrumentation.langchain",
        lambda span: any(key in str(span.attributes.get("metadata")) for key in ("langgraph_", "ls_integration")),
        lambda span: span.text(KIND) == "CHAIN" or (KIND in span.attributes and "metadata" in span.attributes),
    ),
    _Sign(
        "opentelemetry.instrumentation.langchain",
        lambda span: (
            _provider(span) in ("langgraph", "langchain")
            or _has("traceloop.association.properties.langgraph_", "langgraph.command.")(span)
        ),
        _has("traceloop."),
    ),
    _Sign(
        "openinference.instrumentation.crewai",
        lambda span: span.name.endswith("._execute_core") or _has("crew_id", "crew_key", "flow_id", "flow.node.")(span),
        _has(KIND),
    ),
    _Sign(
        "openinference.instrumentation.smolagents",
        lambda span: (
            _has("smolagents.")(span) or bool(KIND in span.attributes and re.fullmatch(r"Step \d+", span.name))
        ),
        _has(KIND),
    ),
    _Sign(
        "openinference.instrumentation.claude_agent_sdk",
        lambda span: span.name.startswith("ClaudeAgentSDK."),
        _has(KIND),
    ),
    _Sign(
        "openinference.instrumentation.openai_agents",
        lambda span: (
            bool(_OPENAI_AGENTS.fullmatch(span.name))
            and KIND in span.attributes
            and (span.text(KIND) != "LLM" or span.text("llm.system") == "openai")
        ),
        _has(KIND),
    ),
    _Sign(
        "opentelemetry.instrumentation.openai_agents",
        lambda span: span.name == "Agent Workflow" or "gen_ai.handoff.from_agent" in span.attributes,
        _has("traceloop.", _OPERATION),
    ),
    _Sign(
        "strands.telemetry.tracer",
        lambda span: _provider(span) == "strands-agents" or "gen_ai.event.start_time" in span.attributes,
        lambda span: False,
    ),
    _Sign(
        "gcp.vertex.agent",
        _has("gcp.vertex.agent."),
        lambda span: span.name in ("invocation", "call_llm") or _OPERATION in span.attributes,
    ),
    _Sign(
        "agent_framework",
        lambda span: (
            _provider(span) == "microsoft.agent_framework"
            or span.name in ("workflow.build", "workflow.run")
            or _has("executor.id", "edge_group.", "agent_framework.")(span)
        ),
        lambda span: span.name == "message.send" or _OPERATION in span.attributes,
    ),
    _Sign("pydantic-ai", _has("pydantic_ai.", "gen_ai.agent.call.id", "all_messages_events"), _has("gen_ai.")),
    _Sign("gen_ai", lambda span: span.text(_OPERATION) == "agent_step", _has(_OPERATION)),
)


class Scopes:
    """Show it every span of a file, and then ask."""

    def __init__(self) -> None:
        self._seen: dict[str, set[str]] = {}

    def note(self, span: Span) -> None:
        if not span.scope and (scope := _shown(span)):
            self._seen.setdefault(span.trace_id, set()).add(scope)

    def of(self, span: Span) -> str:
        seen = self._seen.get(span.trace_id)
        if span.scope or not seen:
            return span.scope
        return _shown(span) or next((sign.scope for sign in _SIGNS if sign.scope in seen and sign.fits(span)), "")


def _shown(span: Span) -> str | None:
    return next((sign.scope for sign in _SIGNS if sign.shows(span)), None)
