"""An OpenAI Agents tool needs approval, and a person gives or refuses it. The model is scripted."""

from agents import Agent, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from spans import to_transom

from transom_client.openai_agents import Approvals


@function_tool(needs_approval=True)
def refund(amount: int) -> None:
    """Refund an amount in EUR."""
    print(f"Refunded {amount} EUR.")


# Exclusive, so that it replaces the SDK's own exporter, which uploads to OpenAI.
OpenAIAgentsInstrumentor().instrument(tracer_provider=to_transom(), exclusive_processor=True)
model = ScriptedModel([[function_call("refund", {"amount": 900}, call_id="1")], [assistant_message("Done.")]])

Approvals().run_sync(Agent("clerk", model=model, tools=[refund]), "Refund order 88213")
