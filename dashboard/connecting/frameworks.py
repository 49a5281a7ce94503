"""What each framework needs in order to be watched."""

from typing import NamedTuple

_OPENINFERENCE = "Unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the like."


class Framework(NamedTuple):
    key: str
    """In the page's address. It is also the name of the module that reads the framework's spans."""
    name: str
    instrumentors: tuple[str, ...] = ()
    content_variable: str = ""
    """Without it, the spans hold no messages."""
    content_advice: str = _OPENINFERENCE
    note: str = ""

    @property
    def packages(self) -> list[str]:
        return [f"openinference-instrumentation-{each}" for each in self.instrumentors]


_ALL = (
    Framework("langgraph", "LangGraph", ("langchain",), note="LangChain's agents are watched in the same way."),
    Framework(
        "openai_agents",
        "OpenAI Agents",
        ("openai-agents",),
        content_advice=f"Leave trace_include_sensitive_data on. {_OPENINFERENCE}",
        note="An app that switches the SDK's tracing off makes no spans. "
        "To stop only the upload to OpenAI, call set_trace_processors([]).",
    ),
    Framework("crewai", "CrewAI", ("crewai", "openai")),
    Framework(
        "pydantic_ai",
        "Pydantic AI",
        content_advice="Leave include_content on in InstrumentationSettings.",
        note="Give each agent a name.",
    ),
    Framework("google_adk", "Google ADK", (), "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"),
    Framework("autogen", "AutoGen", content_advice="AutoGen records messages only for agents that run in a team."),
    Framework("agent_framework", "Microsoft Agent Framework", (), "ENABLE_SENSITIVE_DATA=true"),
    Framework(
        "strands",
        "Strands",
        content_advice="Take gen_ai_unredacted_attributes out of OTEL_SEMCONV_STABILITY_OPT_IN.",
    ),
    Framework("smolagents", "smolagents", ("smolagents",)),
    Framework("claude_agent_sdk", "Claude Agent SDK", ("claude-agent-sdk",)),
    Framework("vercel_ai", "Vercel AI SDK", content_advice="Leave recordInputs and recordOutputs on in each call."),
    Framework(
        "other",
        "Any other app",
        content_advice="Record gen_ai.input.messages and gen_ai.output.messages, or input.value and output.value. "
        "Most instrumentors have a setting for that.",
    ),
)
FRAMEWORKS = {each.key: each for each in _ALL}
