"""A LangChain agent asks for two tool calls at once, and a person decides on each. The model is scripted."""

import uuid
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from openinference.instrumentation.langchain import LangChainInstrumentor
from spans import to_transom

from transom_client.langgraph import Approvals


class Scripted(FakeMessagesListChatModel):
    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self


def refund(amount: int) -> str:
    """Refund an amount in EUR."""
    return f"Refunded {amount} EUR."


def apologise(text: str) -> str:
    """Write to the customer."""
    return f"Wrote: {text}"


calls = [
    {"id": "1", "name": "refund", "args": {"amount": 900}},
    {"id": "2", "name": "apologise", "args": {"text": "Sorry about the vase."}},
]
LangChainInstrumentor().instrument(tracer_provider=to_transom())
agent = create_agent(
    Scripted(responses=[AIMessage("", tool_calls=calls), AIMessage("Done.")]),
    [refund, apologise],
    name="clerk",
    middleware=[HumanInTheLoopMiddleware({"refund": True, "apologise": True})],
    checkpointer=InMemorySaver(),
)

result = Approvals().invoke(agent, {"messages": ["Refund 88213"]}, {"configurable": {"thread_id": str(uuid.uuid4())}})
for message in result["messages"]:
    if message.type == "tool":
        print(message.content)
