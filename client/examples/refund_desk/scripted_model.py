"""A chat model that follows a script, so that the refund desk needs no API key."""

import json
import random
import re
import time
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, UsageMetadata
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatResult


def answer(prompt: str, text: str) -> str:
    if "JSON" in prompt:
        order, amount = map(int, re.findall(r"\d+", text))
        return json.dumps({"order": order, "amount": f"{amount} EUR" if "currency" in prompt.lower() else amount})
    refund = json.loads(text)
    if refund["paid"]:
        return f"We have refunded {refund['amount']} EUR for order {refund['order']}."
    return f"We are sorry, but we cannot refund order {refund['order']}."


class ScriptedModel(BaseChatModel):
    model_name: str = "gpt-4.1"
    """A real model's name, so that Transom can estimate what the calls would have cost."""
    seconds: float = 0
    """Roughly how long a call takes."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: list[BaseMessage], *arguments: Any, **options: Any) -> ChatResult:
        time.sleep(self.seconds * random.uniform(0.7, 1.3))
        reply = AIMessage(answer(messages[0].text, messages[-1].text))
        read, written = count_tokens_approximately(messages), count_tokens_approximately([reply])
        reply.usage_metadata = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
        return ChatResult(generations=[ChatGeneration(message=reply)])
