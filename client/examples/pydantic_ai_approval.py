"""A Pydantic AI tool requires approval, and a person approves, edits or refuses the call. The model is scripted."""

from pydantic_ai import Agent, InstrumentationSettings, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from spans import to_transom

from transom_client.pydantic_ai import Approvals

script = iter([ModelResponse([ToolCallPart("refund", {"amount": 900})]), ModelResponse([TextPart("Done.")])])
Agent.instrument_all(InstrumentationSettings(tracer_provider=to_transom()))

agent = Agent(FunctionModel(lambda messages, info: next(script)), name="clerk", capabilities=[Approvals().capability()])


@agent.tool_plain(requires_approval=True)
def refund(amount: int) -> None:
    """Refund an amount in EUR."""
    print(f"Refunded {amount} EUR.")


agent.run_sync("Refund order 88213")
